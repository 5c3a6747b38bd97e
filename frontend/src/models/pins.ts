import type { ImportOptions, ModelItem } from "../api/generated";
import { plural } from "../ui/format";
import { joinNames, splitNames } from "../ui/names";

/** One free dimension's size or range, one input's whole shape or one node's bound, as typed. */
export interface Pin {
  kind: "dim" | "shape" | "bound";
  name: string;
  value: string;
}

function pinsOf({ dims = {}, shapes = {}, bounds = {} }: ImportOptions): Pin[] {
  return [
    ...Object.entries(dims).map(([name, size]): Pin => ({ kind: "dim", name, value: String(size) })),
    ...Object.entries(shapes).map(([name, sizes]): Pin => ({ kind: "shape", name, value: sizes.join("x") })),
    ...Object.entries(bounds).map(([name, most]): Pin => ({ kind: "bound", name, value: String(most) })),
  ];
}

/** The mark of a build or a study that was made with other import options than its model has now. */
export const OTHER_SHAPES = "other shapes or outputs";

const describeState = (inputs: string[]) =>
  inputs.length === 1 ? `state ${inputs[0]}` : plural(inputs.length, "state");

export const describePins = (options: ImportOptions) => [
  ...pinsOf(options).map((pin) => `${pin.name}${pin.kind === "bound" ? "≤" : "="}${pin.value}`),
  ...(options.outputs?.length ? [`cut at ${plural(options.outputs.length, "output")}`] : []),
  ...(Object.keys(options.state ?? {}).length > 0 ? [describeState(Object.keys(options.state!))] : []),
  ...(options.signature ? [`signature ${options.signature}`] : []),
  ...(options.float32 ? ["float64 as float32"] : []),
];

/** The tensors to cut at, with commas between: those that the error suggests, or else the model's own. */
export function cutAskedFor({ error_details, options }: ModelItem): string {
  return joinNames(error_details?.outputs ?? [], ",") || joinNames((options as ImportOptions).outputs, ",");
}

/** Whether other options could mend a failed import. One that has options may have failed because of them. */
export const isMendable = ({ options, error_details }: ModelItem) =>
  Object.keys(options).length > 0 ||
  Boolean(error_details?.outputs) ||
  [
    error_details?.dims,
    error_details?.bounds,
    error_details?.signatures,
    Object.keys(error_details?.shapes ?? {}),
  ].some((asked) => asked?.length);

/** The model's own pins, then those that its error suggests, or else an empty one for each that it asks for. */
export function pinsAskedFor({ options, error_details }: ModelItem): Pin[] {
  const own = pinsOf(options);
  const free = (error_details?.dims ?? []).map((name): Pin => ({ kind: "dim", name, value: "" }));
  const asked = [
    ...(error_details?.suggested ? pinsOf(error_details.suggested) : free),
    ...Object.keys(error_details?.shapes ?? {}).map((name): Pin => ({ kind: "shape", name, value: "" })),
    ...(error_details?.bounds ?? []).map((name): Pin => ({ kind: "bound", name, value: "" })),
  ];
  return [
    ...own,
    ...asked.filter(({ kind, name }) => !own.some((pin) => pin.kind === kind && pin.name === name)),
  ];
}

const POSITIVE = String.raw`\s*[1-9]\d*\s*`;

export const VALUE_PATTERNS = {
  dim: String.raw`${POSITIVE}|\s*\d+\s*\.\.${POSITIVE}`,
  bound: POSITIVE,
  shape: String.raw`[\s\[\(]*\d+((\s*[xX×,]\s*|\s+)\d+)*[\s\]\)]*`,
};

/** Takes pins whose values match `VALUE_PATTERNS`. */
export function toOptions(pins: Pin[], cut: string): ImportOptions {
  const entries = <Value>(kind: Pin["kind"], parse: (text: string) => Value) =>
    Object.fromEntries(pins.filter((pin) => pin.kind === kind).map((pin) => [pin.name, parse(pin.value)]));
  return {
    dims: entries("dim", (text) => (text.includes("..") ? text.replaceAll(/\s/g, "") : Number(text))),
    shapes: entries("shape", (text) => text.match(/\d+/g)!.map(Number)),
    bounds: entries("bound", Number),
    outputs: splitNames(cut).filter(Boolean),
  };
}
