import type { DataOptions } from "../api/generated";
import { plural } from "../ui/format";
import { joinNames, splitNames } from "../ui/names";

/** The options whose fields hold their values as they are. */
const WORDS = [
  "layout",
  "resize",
  "split",
  "label_column",
  "header",
  "separator",
  "decimal",
  "class_order",
] as const;
type Word = (typeof WORDS)[number];

/** How to read a data set, as typed. */
export type Reading = Record<
  "mean" | "scale" | "threshold" | "columns" | "hop" | "sample_rate" | "classes" | Word,
  string
> & {
  pad: boolean;
  bgr: boolean;
};

const eachWord = <Value>(of: (key: Word) => Value) =>
  Object.fromEntries(WORDS.map((key) => [key, of(key)])) as Record<Word, Value>;

/** A scale is mostly typed as a fraction, and 1/255 is easier to know again than its 17 digits. */
function shortest(value: number): string {
  const divisor = Number((1 / value).toPrecision(8));
  const fraction = `1/${divisor}`;
  return 1 / divisor === value && fraction.length < String(value).length ? fraction : String(value);
}

export function readingOf(options: DataOptions = {}): Reading {
  const text = (values?: number[] | null) => values?.map(shortest).join(", ") ?? "";
  return {
    mean: text(options.mean),
    scale: text(options.scale),
    ...eachWord((key) => options[key] ?? ""),
    threshold: String(options.threshold ?? ""),
    columns: joinNames(options.columns),
    hop: String(options.hop ?? ""),
    sample_rate: String(options.sample_rate ?? ""),
    pad: options.pad ?? false,
    bgr: options.bgr ?? false,
    classes: joinNames(options.classes),
  };
}

/** What it states, on one line. */
export function describeReading({ classes, ...fields }: Reading): string {
  const stated = Object.entries(fields).flatMap(([name, value]) =>
    value === true ? name : value ? `${name.replace("_", " ")} ${value}` : [],
  );
  if (classes) stated.push(plural(splitNames(classes).length, "class name"));
  return stated.join(" · ") || "As it is";
}

/** One value or one per channel, each a number or a fraction, as on the command line. */
function numbers(name: string, text: string): number[] | null {
  if (!text.trim()) return null;
  const parts = text.replace(/^\s*[[(]|[\])]\s*$/g, "").split(",");
  return parts.map((part) => {
    const [top = NaN, bottom = 1, ...more] = part
      .split("/")
      .map((side) => (side.trim() ? Number(side) : NaN));
    if (more.length > 0 || !Number.isFinite(top / bottom))
      throw new Error(
        `The ${name} "${text}" is not understood. Write it like 127.5, 1/255 or 0.48, 0.46, 0.41.`,
      );
    return top / bottom;
  });
}

function whole(name: string, text: string, example: number): number | null {
  if (!text.trim()) return null;
  if (!/^\s*\d+\s*$/.test(text))
    throw new Error(`The ${name} "${text}" is not understood. Write it like ${example}.`);
  return Number(text);
}

/** An empty field gives null, which also clears what the data set states. */
export function toDataOptions(reading: Reading): DataOptions {
  const { mean, scale, threshold, classes } = reading;
  if (!Number.isFinite(Number(threshold)))
    throw new Error(`The threshold "${threshold}" is not understood. Write it like 0.5.`);
  return {
    mean: numbers("mean", mean),
    scale: numbers("scale", scale),
    ...(eachWord((key) => reading[key].trim() || null) as DataOptions),
    threshold: threshold.trim() ? Number(threshold) : null,
    columns: splitNames(reading.columns).filter(Boolean),
    hop: whole("hop", reading.hop, 32),
    sample_rate: whole("sample rate", reading.sample_rate, 16000),
    pad: reading.pad,
    bgr: reading.bgr,
    ...(classes.trim() && { classes: splitNames(classes) }),
  };
}
