import type { DataOptions } from "../api/generated";

/** How to read a data set, as typed. */
export type Reading = Record<"mean" | "scale" | "layout" | "resize", string> & { classes: string[] };

/** A scale is mostly typed as a fraction, and 1/255 is easier to know again than its 17 digits. */
function shortest(value: number): string {
  const divisor = Number((1 / value).toPrecision(8));
  const fraction = `1/${divisor}`;
  return 1 / divisor === value && fraction.length < String(value).length ? fraction : String(value);
}

export function readingOf({ mean, scale, layout, resize, classes = [] }: DataOptions = {}): Reading {
  const text = (values?: number[] | null) => values?.map(shortest).join(", ") ?? "";
  return { mean: text(mean), scale: text(scale), layout: layout ?? "", resize: resize ?? "", classes };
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

/** An empty field gives null, which also clears what the data set states. */
export function toDataOptions({ mean, scale, layout, resize, classes }: Reading): DataOptions {
  return {
    mean: numbers("mean", mean),
    scale: numbers("scale", scale),
    layout: (layout || null) as DataOptions["layout"],
    resize: (resize || null) as DataOptions["resize"],
    ...(classes.length > 0 && { classes }),
  };
}
