import { useQuery } from "@tanstack/react-query";
import { optionSchemasQuery } from "../api/queries";
import { only } from "./schema";
import { SchemaForm } from "./SchemaForm";

type State = Record<string, string>;

/** The inputs that a model keeps between runs, with the outputs that feed them. */
export function ModelState({ value, onChange }: { value: State; onChange: (state: State) => void }) {
  const root = useQuery(optionSchemasQuery).data?.json_schema;
  return (
    root && (
      <SchemaForm
        schema={only(root, ["state"])}
        root={root}
        values={{ state: value }}
        onChange={({ state }) => onChange(state as State)}
      />
    )
  );
}
