import { type ReactNode, useState } from "react";
import { Check, LinesField, SelectField, TextField } from "../ui/Fields";
import { defaultsOf, resolve, type Schema, titleOf, type Values } from "./schema";
import { placeholderOf, textFormOf } from "./text";

interface SchemaFormProps {
  schema: Schema;
  /** The whole document, which holds what references name. */
  root: Schema;
  values: Values;
  onChange: (values: Values) => void;
  /** The server's objections, by field. */
  errors?: Record<string, string>;
  /** More fields, after the schema's. */
  children?: ReactNode;
}

/** A form for any object that a schema describes. */
export function SchemaForm({ schema, root, values, onChange, errors = {}, children }: SchemaFormProps) {
  const fields = Object.entries(schema.properties ?? {});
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
      {children}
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
  const { title, schema, value, onChange } = props;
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
  return schema.properties ? <Nested {...props} /> : <Typed {...props} />;
}

/** An object with fields of its own. Where the default is null, they show once it is switched on. */
function Nested({ title, schema, root, value, onChange }: FieldProps) {
  const isOptional = schema.default === null;
  return (
    <fieldset>
      <legend>
        {isOptional ? (
          <Check checked={value !== null} onChange={(on) => onChange(on ? defaultsOf(schema) : null)}>
            {title}
          </Check>
        ) : (
          title
        )}
      </legend>
      {isOptional && <small>{schema.description}</small>}
      {value !== null && (
        <SchemaForm schema={schema} root={root} values={(value ?? {}) as Values} onChange={onChange} />
      )}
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

/** Text, a number, a list or a map. It keeps what is typed until the value changes from outside. */
function Typed({ title, schema, value, error, onChange }: FieldProps) {
  const form = textFormOf(schema);
  const [typed, setTyped] = useState<{ text: string; value: unknown }>();
  const isTyped = typed !== undefined && JSON.stringify(typed.value) === JSON.stringify(value);
  const shown = value === null || value === undefined ? "" : form.show(value as never);
  const Control = form.multiline ? LinesField : TextField;
  return (
    <Control
      label={title}
      hint={error ?? schema.description}
      placeholder={placeholderOf(form, schema)}
      aria-invalid={error !== undefined}
      value={isTyped ? typed.text : shown}
      onChange={(text) => {
        const parsed = form.parse(text);
        setTyped({ text, value: parsed });
        onChange(parsed);
      }}
    />
  );
}
