import { label } from "../ui/format";

/** The part of JSON Schema that Pydantic writes for a hardware description or a target's options. */
export interface Schema {
  type?: string;
  title?: string;
  items?: Schema;
  description?: string;
  default?: unknown;
  examples?: unknown[];
  enum?: (string | number)[];
  anyOf?: Schema[];
  $ref?: string;
  $defs?: Record<string, Schema>;
  properties?: Record<string, Schema>;
  propertyNames?: Schema;
  /** On a field that holds a whole file: the fields that the file does not decide. */
  leaves_open?: string[];
  additionalProperties?: Schema | boolean;
}

export type Values = Record<string, unknown>;

/** A field's schema with its reference followed. Of several types, such as a number or null, the first counts. */
export function resolve(field: Schema, root: Schema): Schema {
  const { $ref, anyOf, ...own } = field;
  if (own.items) own.items = resolve(own.items, root);
  if (typeof own.additionalProperties === "object")
    own.additionalProperties = resolve(own.additionalProperties, root);
  const inner = $ref ? root.$defs?.[$ref.split("/").at(-1)!] : anyOf?.find(({ type }) => type !== "null");
  return inner ? { ...resolve(inner, root), ...own } : own;
}

/** The field's own title, if it has one. Otherwise Pydantic makes one from the name, with poorer spelling. */
export const titleOf = (name: string, { title }: Schema) =>
  title && title.toLowerCase() !== name.replaceAll("_", " ") ? title : label(name);

export const isNumeric = ({ type }: Schema) => type === "integer" || type === "number";

/** Text that is no number goes to the server as it is: it may be a size such as 64K, or else is refused there. */
export function parseNumber(text: string): number | string | null {
  if (!text.trim()) return null;
  return Number.isFinite(Number(text)) ? Number(text) : text.trim();
}

/** The schema with only these of its fields, in this order. */
export const only = (schema: Schema, names: string[]): Schema => ({
  ...schema,
  properties: Object.fromEntries(names.map((name) => [name, schema.properties![name]!])),
});

export const defaultsOf = ({ properties = {} }: Schema): Values =>
  Object.fromEntries(Object.entries(properties).map(([name, field]) => [name, field.default ?? null]));

/** Of the values, those that the schema has and that differ from `base`. An empty field leaves its default. */
export function changed(schema: Schema, root: Schema, values: Values, base = defaultsOf(schema)): Values {
  const entries = Object.entries(schema.properties ?? {}).flatMap(([name, field]) => {
    const [own, value] = [resolve(field, root), values[name] ?? null];
    if (value === null || JSON.stringify(value) === JSON.stringify(base[name])) return [];
    if (!own.properties) return [[name, value] as const];
    const inner = changed(own, root, value as Values);
    return base[name] === null || Object.keys(inner).length > 0 ? [[name, inner] as const] : [];
  });
  return Object.fromEntries(entries);
}
