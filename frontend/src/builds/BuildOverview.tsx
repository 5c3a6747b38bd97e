import { Link } from "react-router";
import type { PortInfo, ScoredRunReport } from "../api/generated";
import { Section } from "../targets/Section";
import { TargetOptionsCard } from "../targets/TargetOptions";
import { Basis } from "../ui/Basis";
import { showScore } from "../data/metrics";
import { Card } from "../ui/Card";
import { type Fact, Facts } from "../ui/Facts";
import { Figure, Figures } from "../ui/Figures";
import { bytes, count, date, digits, duration, exact, label, percent, plural, showValue } from "../ui/format";
import { Log } from "../ui/Jobs";
import { Notes } from "../ui/Messages";
import { Ports } from "../ui/Ports";
import { Conclusion } from "./Conclusion";
import { useBuild, useFigures, useMeasurement } from "./context";
import { leadingCounter } from "./describe";
import { NotMeasured } from "./NotMeasured";
import { TimeAgainstSize } from "./TimeAgainstSize";

export function BuildOverview() {
  const { build, report } = useBuild();
  const { measurement } = useMeasurement();
  const held = (ports: PortInfo[]) =>
    ports.map(({ held, source, permutation }) => ({
      ...held,
      name: source.name,
      varying_axes: source.varying_axes.map((axis) => permutation?.indexOf(axis) ?? axis),
    }));
  const hardware = Object.entries(report.hardware).map(([key, value]): Fact => [
    label(key),
    showValue(value, key),
  ]);

  return (
    <>
      <Headline />
      <Conclusion />
      <Notes notes={report.notes} />
      {!measurement && <NotMeasured />}
      <div className="columns ragged">
        <div className="stack">
          {measurement && (
            <Card title={`How the latency was ${measurement.basis}`}>
              <Facts
                facts={[
                  ["Ran on", measurement.device],
                  ...(measurement.check ? [["Outputs", measurement.check.message] satisfies Fact] : []),
                  ["Method", measurement.method],
                  [
                    "Inputs",
                    `${plural(measurement.samples, "sample")}, ${plural(measurement.repeat, "repeat")}`,
                  ],
                  ...Object.entries(measurement.sizes).map(([name, size]): Fact => [name, exact(size)]),
                  ...counterFacts(measurement),
                ]}
              />
            </Card>
          )}
          <TimeAgainstSize report={report} />
          <Section title="Build" of={report} />
          {measurement && <Section title="Run" of={measurement} />}
          <Card title="C interface" aside="As the arena holds them" flush>
            <Ports inputs={held(report.inputs)} outputs={held(report.outputs)} />
          </Card>
          <Card title="Bundle">
            <Facts
              facts={[
                ["C prefix", <code>{report.name}</code>],
                [
                  "Arena",
                  `${plural(report.memory.arena_bytes, "byte")}, aligned to ${report.memory.arena_alignment}`,
                ],
                ["Schedule", plural(report.steps.length, "step")],
                ["Files", <Link to="source">{plural(report.files.length + 1, "file")}</Link>],
                ["Built", `${date(build.created_at)}, by Edgesmith ${report.edgesmith_version}`],
              ]}
            />
          </Card>
        </div>
        <div className="stack">
          <Card title="Hardware">
            <Facts facts={hardware} />
          </Card>
          <TargetOptionsCard report={report} />
          <Log job={build} title="Build log" />
        </div>
      </div>
    </>
  );
}

function counterFacts({ counters, counters_basis, energy_uj }: ScoredRunReport): Fact[] {
  const energy = energy_uj !== null && (
    <>
      {digits(energy_uj)} µJ <Basis of="estimated" />
    </>
  );
  const facts: Fact[] = Object.entries(counters).map(([name, value]) => [
    label(name),
    <>
      {exact(value)} <Basis of={counters_basis} />
    </>,
  ]);
  return energy ? [...facts, ["Energy", energy]] : facts;
}

/** Empty for a model without ranges. */
function atSizes(sizes: Record<string, number>) {
  const [first] = Object.entries(sizes);
  return first ? `at ${first[0]}=${first[1]}` : "";
}

function Headline() {
  const { build, report } = useBuild();
  const { memory, macs, target } = report;
  const { measurement } = useMeasurement();
  const { accuracy, accuracy_data, score, device, estimated_ms } = useFigures().data ?? {};
  const { ram_bytes: ram, flash_bytes: flash, offloaded } = build.summary!;
  const onChip = ram! - memory.arena_bytes;
  return (
    <Figures>
      {measurement && (
        <Figure
          label="Latency"
          basis={measurement.basis}
          value={duration(measurement.latency_ms)}
          detail={`${atSizes(measurement.sizes) || "per inference"}${device ? ` on ${device}` : ""}`}
        />
      )}
      {measurement && typeof estimated_ms === "number" && (
        <Figure
          label="Estimate"
          basis="estimated"
          value={duration(estimated_ms)}
          detail="by the cost model"
        />
      )}
      {measurement &&
        leadingCounter(measurement.counters).map(([name, value]) => (
          <Figure
            key={name}
            label={label(name)}
            basis={measurement.counters_basis}
            value={count(value)}
            detail={`${exact(value)} per inference`}
          />
        ))}
      <Figure
        label="RAM"
        basis={memory.basis}
        value={bytes(ram!)}
        detail={onChip ? `${bytes(onChip)} of it on the chip` : `and ${bytes(memory.stack_bytes)} of stack`}
      />
      <Figure
        label="Flash"
        basis={memory.basis}
        value={bytes(flash!)}
        detail={`${bytes(memory.weights_bytes)} of it weights`}
      />
      <Figure
        label="MACs"
        basis="counted"
        value={count(macs)}
        detail={
          macs > 0 && (offloaded ?? 1) < 1
            ? `${percent(offloaded!)} on the ${target}`
            : `${exact(macs)} ${report.ranges.length > 0 ? "at the bounds" : "per inference"}`
        }
      />
      {score && (
        <Figure
          label={score.title}
          basis={score.basis}
          value={showScore(score)}
          detail={`on ${accuracy_data}`}
        />
      )}
      {typeof accuracy === "number" && (
        <Figure label="Accuracy" basis="counted" value={percent(accuracy)} detail={`on ${accuracy_data}`} />
      )}
    </Figures>
  );
}
