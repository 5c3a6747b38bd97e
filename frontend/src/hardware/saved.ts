import { useStored } from "../ui/useStored";
import type { Values } from "../options/schema";

/** Descriptions by target, and then by name. */
type Saved = Record<string, Record<string, Values>>;

const NONE: Saved = {};

/** The hardware descriptions that were made in this browser. A build keeps a copy of its own. */
export function useSavedHardware() {
  const [saved, store] = useStored("hardware", NONE);
  return {
    savedFor: (target: string) => saved[target] ?? {},
    save: (target: string, name: string, values: Values) =>
      store({ ...saved, [target]: { ...saved[target], [name]: { ...values, name } } }),
    forget: (target: string, name: string) => {
      const others = Object.entries(saved[target] ?? {}).filter(([each]) => each !== name);
      store({ ...saved, [target]: Object.fromEntries(others) });
    },
  };
}
