import { useCallback, useMemo, useSyncExternalStore } from "react";
import { useUser } from "../api/session";

const listeners = new Set<() => void>();

export function subscribeToStorage(listener: () => void) {
  listeners.add(listener);
  // The event tells of other tabs' changes only.
  addEventListener("storage", listener);
  return () => {
    listeners.delete(listener);
    removeEventListener("storage", listener);
  };
}

export const announceStored = () => listeners.forEach((listener) => listener());

export const storageKey = (userId: string, name: string) => `edgesmith.user.${userId}.${name}`;

/**
 * State that this browser keeps for the signed-in user, such as a draft. `initial` must be the same object at
 * each render. Storing `undefined` returns to it.
 */
export function useStored<Value>(name: string, initial: Value): [Value, (value: Value | undefined) => void] {
  const key = storageKey(useUser().id, name);
  const text = useSyncExternalStore(subscribeToStorage, () => localStorage.getItem(key));
  const value = useMemo(() => (text === null ? initial : (JSON.parse(text) as Value)), [text, initial]);
  const store = useCallback(
    (next: Value | undefined) => {
      if (next === undefined) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(next));
      announceStored();
    },
    [key],
  );
  return [value, store];
}
