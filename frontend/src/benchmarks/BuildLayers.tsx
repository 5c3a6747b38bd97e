import { useMemo } from "react";
import type { Report, ScoredRunReport, StepInfo, StepTime } from "../api/generated";
import { Chart } from "../charts/Chart";
import { type StepBar, stepBars } from "../charts/stepBars";
import { useChoice } from "../ui/address";
import { Basis, type BasisName } from "../ui/Basis";
import { Card } from "../ui/Card";
import { count, duration, exact, label } from "../ui/format";
import { leadingOperator, operatorHue } from "../ui/operators";
import { Segments } from "../ui/Segments";
import { useSelectedStep } from "../ui/selection";
import { Share } from "../ui/Share";
import { Swatch } from "../ui/Swatch";
import { type Column, Pick, Table } from "../ui/Table";
import { useTheme } from "../ui/theme";
import { Activity } from "./Activity";
import { Roofline } from "./Roofline";
import { Timeline } from "./Timeline";
import { untimedSteps } from "./times";
import { useBuild, useMeasurement } from "../builds/context";
import { NotMeasured } from "../builds/NotMeasured";

interface Scheduled {
  index: number;
  step: Omit<StepInfo, "nodes" | "sources" | "estimated_cycles" | "at_bound">;
  /** The first of its operators. */
  operator: string;
  /** A launch, a transfer or a whole partition. These follow the schedule's steps. */
  overhead?: boolean;
}

interface Layer extends Scheduled {
  time: StepTime;
  untimed: boolean;
}

/** Something that a run gives for each step. */
interface Metric {
  key: string;
  basis: BasisName;
  of: (layer: Layer) => number;
  show: (value: number) => string;
  showOnAxis: (value: number) => string;
}

/** The first, on which the view opens, is the time. */
function metricsOf(run: ScoredRunReport): Metric[] {
  // The lanes are a property of the machine, and do not add up over steps.
  const counters = Object.keys(run.counters).filter(
    (key) => key !== "mac_lanes" && run.steps.some((step) => step.counters[key]),
  );
  return [
    {
      key: "time",
      basis: run.basis,
      of: ({ time }) => time.latency_ms,
      show: duration,
      showOnAxis: duration,
    },
    ...counters.map((key): Metric => {
      return {
        key,
        basis: run.counters_basis,
        of: ({ time }) => time.counters[key] ?? 0,
        show: exact,
        showOnAxis: count,
      };
    }),
  ];
}

function toBar(layer: Layer, metrics: Metric[], shown: Metric): StepBar {
  const { index, step } = layer;
  const place: [string, string][] = [
    ["Step", `${index}, ${step.op}`],
    ["Kernel", step.kernel],
  ];
  return {
    title: step.name,
    tick: layer.overhead ? step.op : `${index}`,
    op: layer.operator,
    value: shown.of(layer),
    rows: [
      ...(layer.overhead ? [] : place),
      ...(layer.untimed ? [] : metrics).map(({ key, show, of, basis }): [string, string] => [
        label(key),
        `${show(of(layer))}, ${basis}`,
      ]),
    ],
  };
}

const stepColumns = (select: (step: number) => void): Column<Scheduled>[] => [
  {
    title: "Step",
    kind: "number",
    cell: (layer) => !layer.overhead && layer.index,
    sortBy: (layer) => layer.index,
  },
  {
    title: "Layer",
    kind: "name",
    cell: ({ step, index, overhead }) => (
      <>
        {overhead ? step.name : <Pick name={step.name} onPick={() => select(index)} />}
        <small>{step.kernel}</small>
        {step.reason && <small className="reason">{step.reason}</small>}
      </>
    ),
  },
  {
    title: "Operator",
    kind: "wrap",
    cell: ({ step, operator }) => <Swatch hue={operatorHue(operator)}>{step.op}</Swatch>,
  },
  {
    title: "MACs",
    kind: "number",
    cell: ({ step, overhead }) => !overhead && exact(step.macs),
    sortBy: ({ step }) => step.macs,
  },
];

function metricColumns(metrics: Metric[], shown: Metric, total: number): Column<Layer>[] {
  // There is room for the time and one counter. The tooltip has them all.
  const counter = shown.key === "time" ? metrics[1] : shown;
  const listed = metrics.filter((metric) => metric === counter || metric.key === "time");
  return [
    ...listed.map((metric): Column<Layer> => ({
      title: label(metric.key),
      kind: "number",
      badge: <Basis of={metric.basis} />,
      cell: (layer) => (layer.untimed ? "–" : metric.show(metric.of(layer))),
      sortBy: metric.of,
    })),
    {
      title: `Share of ${label(shown.key).toLowerCase()}`,
      kind: "number",
      cell: (layer) => !layer.untimed && <Share part={shown.of(layer)} whole={total} />,
    },
  ];
}

export function BuildLayers() {
  const { report } = useBuild();
  const { measurement, run } = useMeasurement();
  const [selected, select] = useSelectedStep(report);
  if (measurement) return <Layers report={report} run={measurement} runId={run!.id} />;
  return (
    <>
      <NotMeasured />
      <Card title="Layers" flush>
        <Table
          label="Layers"
          columns={stepColumns(select)}
          isSelected={(layer) => layer.index === selected}
          rows={report.steps.map((step, index) => ({
            index,
            step,
            operator: leadingOperator(report, index),
          }))}
          rowKey={(layer) => layer.index}
        />
      </Card>
    </>
  );
}

function Layers({ report, run, runId }: { report: Report; run: ScoredRunReport; runId: string }) {
  const theme = useTheme();
  const [selected, select] = useSelectedStep(report);
  const metrics = useMemo(() => metricsOf(run), [run]);
  const layers = useMemo(() => {
    const untimed = untimedSteps(report, run);
    return run.steps.map((time, index): Layer => ({
      index,
      time,
      step: report.steps[index] ?? { name: time.name, op: time.op, kernel: "", macs: 0, reason: "" },
      operator: index < report.steps.length ? leadingOperator(report, index) : time.op,
      overhead: index >= report.steps.length,
      untimed: untimed.has(index),
    }));
  }, [report, run]);
  const [shown, choose] = useChoice("show", metrics);
  const option = useMemo(() => {
    const bars = layers.map((layer) => toBar(layer, metrics, shown));
    return stepBars(bars, shown.showOnAxis, selected, theme);
  }, [layers, metrics, shown, selected, theme]);
  const total = layers.reduce((sum, layer) => sum + shown.of(layer), 0);
  const title = `${label(shown.key)} per layer`;

  const aside = (
    <>
      {shown.show(total)} in all <Basis of={shown.basis} />
      <Segments
        label="Show"
        choices={metrics.map(({ key }) => ({ key, title: label(key) }))}
        chosen={shown.key}
        onChoose={choose}
      />
    </>
  );
  return (
    <>
      <Card title={title} aside={aside}>
        <Chart
          option={option}
          height={280}
          label={`${title}, listed below`}
          onPickColumn={(index) => index < report.steps.length && select(index)}
        />
      </Card>
      {run.opencl && <Timeline report={report} run={run.opencl} basis={run.basis} />}
      {run.tta && <Activity report={report} activity={run.tta} />}
      <Roofline report={report} runId={runId} />
      <Card title="Layers" flush>
        <Table
          label="Layers"
          columns={[...stepColumns(select), ...metricColumns(metrics, shown, total)]}
          isSelected={(layer) => layer.index === selected}
          rows={layers}
          rowKey={(layer) => layer.index}
        />
      </Card>
    </>
  );
}
