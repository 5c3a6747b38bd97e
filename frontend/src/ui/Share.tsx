import { percent } from "./format";
import type { Hue } from "./theme";

export function Bar({ fraction, hue = "blue" }: { fraction: number; hue?: Hue }) {
  return (
    <span className="bar" aria-hidden>
      <i style={{ width: `${100 * Math.min(1, fraction)}%`, background: `var(--${hue})` }} />
    </span>
  );
}

/** A part of a whole, as a bar and a percentage. */
export function Share({ part, whole, hue }: { part: number; whole: number; hue?: Hue }) {
  const fraction = whole > 0 ? part / whole : 0;
  return (
    <span className="share">
      <Bar fraction={fraction} hue={hue} />
      {percent(fraction)}
    </span>
  );
}
