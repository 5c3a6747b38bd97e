import { CircleCheck, CircleX } from "lucide-react";
import type { Score, TrialReport } from "../api/generated";
import { Card } from "../ui/Card";
import { digits } from "../ui/format";
import { Notes } from "../ui/Messages";
import { Bar } from "../ui/Share";
import { className, Drawn } from "./Drawn";

const VERDICTS: Partial<Record<TrialReport["kind"], [same: string, other: string]>> = {
  classes: ["The same class", "Another class"],
  boxes: ["The same boxes", "Other boxes"],
  mask: ["The same mask", "Another mask"],
};

/** The two answers to one sample. The server has decided what they are, and how near. */
export function Answer({ name, report }: { name: string; report: TrialReport }) {
  const { agrees, kind, largest_difference: difference, sample_drawings: sample } = report;
  const verdict = (
    <span className={`status ${agrees ? "succeeded" : "failed"}`}>
      {agrees ? <CircleCheck aria-hidden /> : <CircleX aria-hidden />}{" "}
      {(VERDICTS[kind] ?? ["The outputs agree", "The outputs differ"])[agrees ? 0 : 1]}
    </span>
  );
  const backdrop = sample.find((drawing) => drawing.kind === "picture")?.image ?? undefined;
  const sides = [
    ["Compiled bundle", report.compiled, report.compiled_drawings],
    ["Source model", report.reference, report.reference_drawings],
  ] as const;
  return (
    <>
      <Card title={name} aside={verdict}>
        <div className="stack">
          {sample.length > 0 && kind !== "boxes" && kind !== "mask" && (
            <div className="sample">
              {sample.map((drawing) => (
                <Drawn key={drawing.title} drawing={drawing} />
              ))}
            </div>
          )}
          <div className="answers">
            {sides.map(([title, scores, drawings]) => (
              <section key={title} aria-label={title}>
                <h3>{title}</h3>
                {scores.length > 0 && <Scores scores={scores} />}
                {drawings.map((drawing) => (
                  <Drawn key={drawing.title} drawing={drawing} backdrop={backdrop} />
                ))}
              </section>
            ))}
          </div>
          <small>
            {report.reference_name}, gives the second answer. {report.comparison}
            {difference !== null && ` No value of the output differs by more than ${digits(difference)}.`}
          </small>
        </div>
      </Card>
      <Notes notes={report.notes} />
    </>
  );
}

function Scores({ scores }: { scores: Score[] }) {
  // Probabilities are drawn from 0 to 1, and other scores over the range that they span.
  const values = scores.map(({ score }) => score ?? 0);
  const [low, high] = [Math.min(0, ...values), Math.max(1, ...values)];
  return (
    <ol className="scores">
      {scores.map(({ index, label, score }, rank) => (
        <li key={index}>
          <span title={label}>
            {scores.length === 1 || label === String(index) ? className(label) : label}
          </span>
          <span>{score === null ? "" : digits(score)}</span>
          <Bar fraction={((score ?? low) - low) / (high - low)} hue={rank === 0 ? "blue" : "slate"} />
        </li>
      ))}
    </ol>
  );
}
