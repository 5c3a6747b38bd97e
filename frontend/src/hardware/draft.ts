import { readHardwareFile } from "../api/generated";
import type { Schema, Values } from "../options/schema";
import { useProject } from "../projects/current";
import { useStored } from "../ui/useStored";

interface Draft {
  values: Values;
  /** The fields that the user has set, which go before what an ADF says of them. */
  typed: Values;
  /** The file that it was loaded from, as it was then. */
  loaded?: Values;
}

/** The fields that stay open beside an ADF. It decides all others. */
export const besideAdf = (schema: Schema) => schema.properties?.adf?.leaves_open ?? [];

const pick = (values: Values, names: string[]) =>
  Object.fromEntries(Object.entries(values).filter(([name]) => names.includes(name)));

/** A description as it is edited. Until then it follows `start`. The browser keeps one for each choice of start. */
export function useDraft(target: string, schema: Schema, start: Values, choice: string) {
  const key = `hardware-draft.${useProject().id}.${target}.${choice}`;
  const [draft, setDraft] = useStored<Draft | undefined>(key, undefined);
  const { values, typed, loaded } = draft ?? { values: start, typed: {} };

  function edit(next: Values) {
    const changes = Object.entries(next).filter(([name, value]) => value !== values[name]);
    setDraft({
      values: { ...next, name: "custom", summary: "" },
      typed: { ...typed, ...Object.fromEntries(changes) },
      loaded,
    });
  }

  async function load(file: File) {
    const open = besideAdf(schema);
    const { data } = await readHardwareFile({
      path: { name: target },
      body: { filename: file.name, text: await file.text(), around: pick(values, open) },
    });
    const kept = /\.adf$/i.test(file.name) ? pick(typed, open) : {};
    setDraft({ values: { ...data, ...kept }, typed: kept, loaded: data });
  }

  return { values, loaded, isEdited: draft !== undefined, edit, load, reset: () => setDraft(undefined) };
}
