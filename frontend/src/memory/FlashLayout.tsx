import type { Report } from "../api/generated";
import { useBuild } from "../builds/context";
import { deviceHue } from "../targets/devices";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { address, bytes, percent } from "../ui/format";
import { leadingOperator, operatorHue } from "../ui/operators";
import { useSelectedStep } from "../ui/selection";
import { Swatch } from "../ui/Swatch";
import type { Hue } from "../ui/theme";

interface Stretch {
  step: number;
  offset: number;
  bytes: number;
}

/** Each step's packed arrays follow one another, so they are joined, with the padding between them. */
function stretchesOf({ memory }: Report): Stretch[] {
  const stretches: Stretch[] = [];
  for (const constant of memory.constants) {
    const last = stretches.at(-1);
    if (last?.step === constant.step) last.bytes = constant.offset + constant.bytes - last.offset;
    else stretches.push({ ...constant });
  }
  return stretches;
}

const locate = (stretch: Stretch) => `${bytes(stretch.bytes)} at ${address(stretch.offset)} of the weights`;

/** The code, then the weights in the order of their addresses. */
export function FlashLayout() {
  const { build, report } = useBuild();
  const [selected, select] = useSelectedStep(report);
  const { weights_bytes: weights, basis } = report.memory;
  const code = build.summary!.flash_bytes! - weights;
  const stretches = stretchesOf(report);
  const total = code + weights || 1;
  const place = (offset: number, size: number) => ({
    left: percent(offset / total),
    width: percent(size / total),
  });
  // All of an accelerator's partition is stored as one, under its first step.
  const offloaded = new Set(report.placement?.offloads.flatMap(({ steps }) => steps));
  const kindOf = ({ step }: Stretch): [name: string, hue: Hue] => {
    if (offloaded.has(step)) return [`${report.target} partition`, deviceHue(report.target)];
    const op = leadingOperator(report, step);
    return [op, operatorHue(op)];
  };
  const describe = (stretch: Stretch) =>
    `${offloaded.has(stretch.step) ? kindOf(stretch)[0] : report.steps[stretch.step]!.name}: ${locate(stretch)}`;
  const chosen = stretches.find((stretch) => stretch.step === selected && !offloaded.has(selected));

  return (
    <Card
      title="Flash layout"
      aside={
        <>
          {bytes(code + weights)} in all <Basis of={basis} />
        </>
      }
    >
      <div
        className="flash"
        role="img"
        aria-label={`${bytes(code)} of code, then ${bytes(weights)} of weights`}
      >
        <i title={`Code: ${bytes(code)}`} style={{ ...place(0, code), background: "var(--slate)" }} />
        {stretches.length === 0 && <i style={{ ...place(code, weights), background: "var(--blue)" }} />}
        {stretches.map((stretch) => (
          <i
            key={stretch.offset}
            title={describe(stretch)}
            data-selected={stretch === chosen}
            style={{
              ...place(code + stretch.offset, stretch.bytes),
              background: `var(--${kindOf(stretch)[1]})`,
            }}
            onClick={() => select(stretch.step)}
          />
        ))}
      </div>
      <div className="legend">
        <Swatch hue="slate">{`Code, ${bytes(code)}`}</Swatch>
        {stretches.length === 0 && <Swatch hue="blue">{`Weights, ${bytes(weights)}`}</Swatch>}
        {[...new Map(stretches.map(kindOf))].map(([name, hue]) => (
          <Swatch key={name} hue={hue}>
            {name}
          </Swatch>
        ))}
        {chosen && (
          <span className="push-right">
            Step {chosen.step}: {locate(chosen)}
          </span>
        )}
      </div>
    </Card>
  );
}
