const WHOLE = new Intl.NumberFormat("en");
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const ONE_DECIMAL = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", minimumFractionDigits: 1 });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export const exact = (value: number) => WHOLE.format(value);
export const percent = (fraction: number) => PERCENT.format(fraction);
export const date = (iso: string) => DATE.format(new Date(iso));
export const day = (iso: string) => DAY.format(new Date(iso));
/** The `varying` axes have a size that depends on the data, so only their bound is shown. */
export const shape = (dimensions: (number | string)[], varying: number[] = []) =>
  dimensions.map((size, axis) => (varying.includes(axis) ? `≤${size}` : size)).join("×") || "scalar";
export const plural = (value: number, noun: string) => `${exact(value)} ${noun}${value === 1 ? "" : "s"}`;

/** A count to three digits, with an SI prefix: 12.5 M. */
export function count(value: number): string {
  const rounded = Number(value.toPrecision(3));
  if (rounded >= 1e9) return `${THREE_DIGITS.format(value / 1e9)} G`;
  if (rounded >= 1e6) return `${THREE_DIGITS.format(value / 1e6)} M`;
  if (rounded >= 1e3) return `${THREE_DIGITS.format(value / 1e3)} k`;
  return exact(value);
}

export function bytes(value: number): string {
  if (value >= 2 ** 30) return `${ONE_DECIMAL.format(value / 2 ** 30)} GiB`;
  if (value >= 2 ** 20) return `${ONE_DECIMAL.format(value / 2 ** 20)} MiB`;
  if (value >= 2 ** 10) return `${ONE_DECIMAL.format(value / 2 ** 10)} KiB`;
  return `${exact(value)} B`;
}

export function duration(milliseconds: number): string {
  if (milliseconds >= 1000) return `${THREE_DIGITS.format(milliseconds / 1000)} s`;
  if (milliseconds >= 1) return `${THREE_DIGITS.format(milliseconds)} ms`;
  return `${THREE_DIGITS.format(milliseconds * 1000)} µs`;
}

/** Cuts the long names that a sentence quotes. It keeps their ends, where exporters put what differs. */
export const briefly = (sentence: string) => sentence.replace(/"[^"\s]{8,}([^"\s]{36})"/g, '"…$1"');

export const address = (offset: number) => `0x${offset.toString(16).padStart(6, "0")}`;
export const decibels = (value: number | null) => (value === null ? "exact" : `${value.toFixed(1)} dB`);
export const digits = (value: number) => String(Number(value.toPrecision(3)));
export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** `Math.max`, for lists too long to pass as arguments. Of none, it is 0. */
export const most = (values: number[]) => values.reduce((a, b) => Math.max(a, b), 0);

const SPELLED = "ALU API CPU DMA GB GFLOPS GMACs GPU HVX IO MAC MACs MHz MMA mW pJ RAM SVM TCM";
const SPELLINGS = new Map(SPELLED.split(" ").map((word) => [word.toLowerCase(), word])).set("us", "µs");

/** A key of a report as a heading: `mac_lanes` gives "MAC lanes". */
export function label(key: string): string {
  const words = key
    .split("_")
    .map((word) => SPELLINGS.get(word) ?? word)
    .join(" ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** A number in the unit that its key ends with. */
export function showNumber(value: number, key: string): string {
  if (key.endsWith("bytes")) return bytes(value);
  if (key.endsWith("_share")) return percent(value);
  return key.endsWith("_ms") ? duration(value) : exact(value);
}

const LONGEST_VALUE = 400;

/** Any value of a report or a description. */
export function showValue(value: unknown, key = ""): string {
  // A description may hold a whole file, such as an OpenASIP machine.
  if (typeof value === "string")
    return value.length > LONGEST_VALUE ? `${bytes(value.length)} of text` : value || "none";
  if (typeof value === "number") return showNumber(value, key);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map((item) => showValue(item)).join(", ") || "none";
  return Object.keys(value ?? {}).length === 0 ? "none" : JSON.stringify(value);
}
