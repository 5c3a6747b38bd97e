import { useCallback, useMemo, useSyncExternalStore } from "react";

const listeners = new Set<() => void>();

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** State that this browser keeps, such as a draft. `initial` must be the same object at each render. */
export function useStored<Value>(name: string, initial: Value): [Value, (value: Value) => void] {
  const key = `edgesmith.${name}`;
  const text = useSyncExternalStore(subscribe, () => localStorage.getItem(key));
  const value = useMemo(() => (text === null ? initial : (JSON.parse(text) as Value)), [text, initial]);
  const store = useCallback(
    (next: Value) => {
      localStorage.setItem(key, JSON.stringify(next));
      listeners.forEach((listener) => listener());
    },
    [key],
  );
  return [value, store];
}
