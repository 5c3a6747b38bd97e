// A field's value as the text that is typed, and back. Text that makes no sense goes to the server as it is,
// which says what it expects.

import { isNumeric, parseNumber, resolve, type Schema, type Values } from "./schema";

interface TextForm {
  show: (value: never) => string;
  parse: (text: string) => unknown;
  placeholder?: string;
  multiline?: boolean;
}

const linesOf = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);

function fraction(text: string) {
  const [top, bottom, ...more] = text.split("/").map(Number);
  const quotient = more.length === 0 ? top! / bottom! : NaN;
  return Number.isFinite(quotient) ? quotient : parseNumber(text);
}

const NUMBER: TextForm = { show: String, parse: parseNumber };

const NUMBERS: TextForm = {
  show: (values: number[]) => values.join(", "),
  parse: (text) => (text.trim() ? text.split(",").map(fraction) : null),
};

const SHAPE: TextForm = {
  show: (sizes: number[]) => sizes.join("x"),
  parse: (text) => text.split(/[xX×,]/).map(parseNumber),
};

/** A name may hold a comma, but not a line break. */
const NAMES: TextForm = {
  show: (names: string[]) => names.join("\n"),
  parse: linesOf,
  placeholder: "One a line",
  multiline: true,
};

const DOCUMENT: TextForm = {
  show: JSON.stringify,
  parse: (text) => {
    try {
      return JSON.parse(text || "null") as unknown;
    } catch {
      return text;
    }
  },
};

function splitPair(line: string, item: TextForm): [name: string, value: unknown] {
  const [, name, value] = /^(.*?)\s*=\s*([^=]*)$/.exec(line) ?? [];
  return name ? [name, item.parse(value!)] : [line, null];
}

const pairs = (item: TextForm, example: string): TextForm => ({
  show: (map: Values) =>
    Object.entries(map)
      .map(([name, value]) => `${name}=${item.show(value as never)}`)
      .join("\n"),
  parse: (text) => Object.fromEntries(linesOf(text).map((line) => splitPair(line, item))),
  placeholder: `name=${example}, one a line`,
  multiline: true,
});

/** A list of records that each have a name and one number, such as RAM regions. */
const namedNumbers = (key: string): TextForm => ({
  show: (records: Values[]) => records.map((each) => `${String(each.name)}=${String(each[key])}`).join("\n"),
  parse: (text) =>
    linesOf(text).map((line) => {
      const [name, value] = splitPair(line, NUMBER);
      return { name, [key]: value };
    }),
  placeholder: "name=number, one a line",
  multiline: true,
});

/** Where lines are pairs, the schema's example shows what stands on each side. */
export function placeholderOf(form: TextForm, { examples }: Schema): string | undefined {
  const hasExample = examples !== undefined && form.placeholder?.includes("=");
  return hasExample ? `${form.show(examples[0] as never)}, one a line` : form.placeholder;
}

export function textFormOf(schema: Schema): TextForm {
  const { type, items, additionalProperties: entry } = schema;
  if (isNumeric(schema)) return NUMBER;
  if (type === "string")
    return { show: String, parse: (text) => text.trim() || (schema.default === null ? null : "") };
  if (items?.type === "string")
    return { ...NAMES, parse: (text) => (text.trim() || schema.default !== null ? linesOf(text) : null) };
  if (items && isNumeric(items)) return NUMBERS;
  const [first, second, ...more] = Object.keys(items?.properties ?? {});
  if (first === "name" && second && more.length === 0 && isNumeric(resolve(items!.properties![second]!, {})))
    return namedNumbers(second);
  if (typeof entry !== "object") return DOCUMENT;
  if (entry.anyOf) return pairs(textFormOf({ type: "string" }), "value");
  if (entry.items?.type === "integer") return pairs(SHAPE, "1x3x224x224");
  return isNumeric(entry) || entry.type === "string"
    ? pairs(textFormOf(entry), isNumeric(entry) ? "number" : "value")
    : DOCUMENT;
}
