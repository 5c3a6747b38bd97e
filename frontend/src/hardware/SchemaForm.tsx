import { useState } from "react";
import { Check, SelectField, TextField } from "../ui/Fields";
import { isNumeric, parseNumber, resolve, type Schema, titleOf, type Values } from "./schema";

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
          title={titleOf(name, field)}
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
  title: string;
  schema: Schema;
  root: Schema;
  value: unknown;
  error: string | undefined;
  onChange: (value: unknown) => void;
}

function Field(props: FieldProps) {
  const { title, schema, root, value, onChange } = props;
  const hint = schema.description;
  if (schema.type === "boolean") {
    return (
      <Check checked={value === true} onChange={onChange} hint={hint}>
        {title}
      </Check>
    );
  }
  if (schema.enum) {
    const choices = schema.default === null ? [null, ...schema.enum] : schema.enum;
    return (
      <SelectField
        label={title}
        hint={hint}
        value={String(value)}
        choices={choices.map((choice) => [String(choice), String(choice ?? "Default")])}
        onChange={(text) => onChange(choices.find((choice) => String(choice) === text))}
      />
    );
  }
  if (schema.items?.enum) return <Several {...props} />;
  if (!schema.properties) return <Typed {...props} />;
  return (
    <fieldset>
      <legend>{title}</legend>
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

/** Any number of some choices. Where the default is null, none is chosen until the user takes over. */
function Several({ title, schema, value, onChange }: FieldProps) {
  const chosen = value as unknown[] | null;
  const choices = schema.items!.enum!;
  const toggle = (choice: unknown) =>
    onChange(choices.filter((each) => chosen!.includes(each) !== (each === choice)));
  return (
    <fieldset>
      <legend>{title}</legend>
      <div className="choices">
        {schema.default === null && (
          <Check checked={chosen === null} onChange={(checked) => onChange(checked ? null : [])}>
            Default
          </Check>
        )}
        {choices.map((choice) => (
          <Check
            key={choice}
            checked={chosen?.includes(choice) ?? false}
            disabled={chosen === null}
            onChange={() => toggle(choice)}
          >
            {choice}
          </Check>
        ))}
      </div>
      <small>{schema.description}</small>
    </fieldset>
  );
}

function parse(text: string, schema: Schema): unknown {
  if (isNumeric(schema)) return parseNumber(text);
  if (schema.type === "string") return text === "" && schema.default === null ? null : text;
  try {
    return JSON.parse(text || "null");
  } catch {
    // The server says what it expects in its place.
    return text;
  }
}

/** Text, a number, or a list or table written as JSON. */
function Typed({ title, schema, value, error, onChange }: FieldProps) {
  const [text, setText] = useState(typeof value === "string" ? value : JSON.stringify(value ?? undefined));
  return (
    <TextField
      label={title}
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
