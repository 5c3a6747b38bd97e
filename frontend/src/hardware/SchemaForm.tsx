import { useState } from "react";
import { Check, SelectField, TextField } from "../ui/Fields";
import { label } from "../ui/format";
import { isNumeric, parseNumber, resolve, type Schema, type Values } from "./schema";

interface SchemaFormProps {
  schema: Schema;
  /** The whole document, which holds what references name. */
  root: Schema;
  values: Values;
  onChange: (values: Values) => void;
  /** The server's objections, by field. */
  errors: Record<string, string>;
  /** Fields that the page shows in a way of its own. */
  without?: string[];
}

/** A form for any object that a schema describes. It keeps what is typed, so give it a key to start it anew. */
export function SchemaForm({ schema, root, values, onChange, errors, without = [] }: SchemaFormProps) {
  const fields = Object.entries(schema.properties ?? {}).filter(([name]) => !without.includes(name));
  return (
    <div className="schema-form">
      {fields.map(([name, field]) => (
        <Field
          key={name}
          name={name}
          schema={resolve(field, root)}
          root={root}
          value={values[name]}
          error={errors[name]}
          onChange={(value) => onChange({ ...values, [name]: value })}
        />
      ))}
    </div>
  );
}

interface FieldProps {
  name: string;
  schema: Schema;
  root: Schema;
  value: unknown;
  error: string | undefined;
  onChange: (value: unknown) => void;
}

function Field(props: FieldProps) {
  const { name, schema, root, value, onChange } = props;
  const hint = schema.description;
  if (schema.type === "boolean") {
    return (
      <Check checked={value === true} onChange={onChange} hint={hint}>
        {label(name)}
      </Check>
    );
  }
  if (schema.enum) {
    const choices = schema.enum;
    return (
      <SelectField
        label={label(name)}
        hint={hint}
        value={String(value)}
        choices={choices.map((choice) => [String(choice), String(choice)])}
        onChange={(text) => onChange(choices.find((choice) => String(choice) === text))}
      />
    );
  }
  if (!schema.properties) return <Typed {...props} />;
  return (
    <fieldset>
      <legend>{label(name)}</legend>
      <SchemaForm
        schema={schema}
        root={root}
        values={(value ?? {}) as Values}
        onChange={onChange}
        errors={{}}
      />
    </fieldset>
  );
}

function parse(text: string, schema: Schema): unknown {
  if (isNumeric(schema)) return parseNumber(text);
  if (schema.type === "string") return text;
  try {
    return JSON.parse(text || "null");
  } catch {
    // The server says what it expects in its place.
    return text;
  }
}

/** Text, a number, or a list or table written as JSON. */
function Typed({ name, schema, value, error, onChange }: FieldProps) {
  const [text, setText] = useState(typeof value === "string" ? value : JSON.stringify(value ?? undefined));
  return (
    <TextField
      label={label(name)}
      hint={error ?? schema.description}
      aria-invalid={error !== undefined}
      value={text ?? ""}
      onChange={(typed) => {
        setText(typed);
        onChange(parse(typed, schema));
      }}
    />
  );
}
