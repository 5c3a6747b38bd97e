import type { Box, Drawing } from "../api/generated";
import { digits, percent } from "../ui/format";

/** A class that has no name has its number for one. */
export const className = (label: string) => (/^-?\d+$/.test(label) ? `Class ${label}` : label);

/** Boxes and a mask lie over the `backdrop`, if the sample is a picture. */
export function Drawn({ drawing, backdrop }: { drawing: Drawing; backdrop?: string }) {
  const { kind, title, caption, image, curve, boxes, areas } = drawing;
  const entries = [
    ...boxes.map(({ label, colour, score }) => ({ label, colour, figure: digits(score) })),
    ...areas.map(({ label, colour, share }) => ({ label, colour, figure: percent(share) })),
  ];
  return (
    <figure className="drawing" data-kind={kind}>
      {(kind !== "curve" || curve.length > 0) && (
        <div role="img" aria-label={title}>
          {(kind === "boxes" || kind === "mask") && backdrop && <img src={backdrop} alt="" />}
          {image && <img src={image} alt="" />}
          {curve.length > 0 && (
            <svg viewBox={`0 -0.05 ${curve.length - 1} 1.1`} preserveAspectRatio="none">
              <polyline points={curve.map((share, place) => `${place},${1 - share}`).join(" ")} />
            </svg>
          )}
          {boxes.toReversed().map((box, place) => (
            <Outline key={place} box={box} />
          ))}
        </div>
      )}
      <figcaption>
        <strong>{title}</strong> {caption}
      </figcaption>
      {entries.length > 0 && (
        <ul aria-label={title} tabIndex={0}>
          {entries.map(({ label, colour, figure }, place) => (
            <li key={place}>
              <i style={{ background: colour }} /> <span title={label}>{className(label)}</span> {figure}
            </li>
          ))}
        </ul>
      )}
    </figure>
  );
}

function Outline({ box: { corners, label, score, colour } }: { box: Box }) {
  const [x1 = 0, y1 = 0, x2 = 0, y2 = 0] = corners.map((share) => 100 * Math.min(1, Math.max(0, share)));
  const inset = `${y1}% ${100 - x2}% ${100 - y2}% ${x1}%`;
  return (
    <div className="box" style={{ inset, borderColor: colour }}>
      <span
        style={{ background: colour, [x1 < 60 ? "left" : "right"]: -2, ...(y1 > 10 && { bottom: "100%" }) }}
      >
        {className(label)} {score.toFixed(2)}
      </span>
    </div>
  );
}
