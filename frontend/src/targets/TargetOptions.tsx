import { useQueries, useQuery } from "@tanstack/react-query";
import type { Report } from "../api/generated";
import { targetSchemasQuery } from "../api/queries";
import { type Schema, titleOf, type Values } from "../hardware/schema";
import { SchemaForm } from "../hardware/SchemaForm";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";
import { showValue } from "../ui/format";

/** The schema of each target's own options, for those that have any. */
export function useOptionSchemas(targets: string[]): [target: string, schema: Schema][] {
  const names = [...new Set(targets)];
  return useQueries({ queries: names.map(targetSchemasQuery) }).flatMap(({ data }, place) => {
    const schema: Schema = data?.options ?? {};
    return Object.keys(schema.properties ?? {}).length > 0 ? [[names[place]!, schema]] : [];
  });
}

/** Of the values, those that the schema has and that are not at their default. */
export function changedOptions(schema: Schema, values: Values): Values {
  const changed = Object.entries(values).filter(([name, value]) => {
    const field = schema.properties![name];
    return field && value !== null && JSON.stringify(value) !== JSON.stringify(field.default);
  });
  return Object.fromEntries(changed);
}

interface FormProps {
  target: string;
  schema: Schema;
  values: Values;
  onChange: (values: Values) => void;
}

export function TargetOptionsForm({ target, schema, values, onChange }: FormProps) {
  const fields = Object.entries(schema.properties!);
  const defaults = Object.fromEntries(fields.map(([name, field]) => [name, field.default ?? null]));
  const changed = Object.keys(changedOptions(schema, values));
  return (
    <details className="target-options">
      <summary>
        Options of {target}{" "}
        {changed.map((name) => (
          <span key={name} className="tag">
            {titleOf(name, schema.properties![name]!)}
          </span>
        ))}
      </summary>
      <SchemaForm
        schema={schema}
        root={schema}
        values={{ ...defaults, ...values }}
        onChange={onChange}
        errors={{}}
      />
    </details>
  );
}

/** The target's own options that a build was made with. */
export function TargetOptionsCard({ report: { target, options } }: { report: Report }) {
  const schema: Schema = useQuery(targetSchemasQuery(target)).data?.options ?? {};
  const fields = Object.entries(schema.properties ?? {}).filter(([name]) => name in options);
  return (
    fields.length > 0 && (
      <Card title={`Options of ${target}`}>
        <Facts
          facts={fields.map(([name, field]) => [
            titleOf(name, field),
            options[name] === null ? "default" : showValue(options[name], name),
          ])}
        />
      </Card>
    )
  );
}
