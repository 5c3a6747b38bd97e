import type { EChartsOption } from "echarts";
import { useMemo } from "react";
import type { KernelEvent, OpenClRun, Report } from "../api/generated";
import { Chart } from "../charts/Chart";
import { rectangles } from "../charts/rectangles";
import { figureAxis, stepChart, tooltip } from "../charts/style";
import { Basis, type BasisName } from "../ui/Basis";
import { Card } from "../ui/Card";
import { duration, most } from "../ui/format";
import { leadingOperator, operatorHue } from "../ui/operators";
import { useSelectedStep } from "../ui/selection";
import { type Theme, useTheme } from "../ui/theme";

const microseconds = (value: number) => duration(value / 1000);
const queuesOf = (events: KernelEvent[]) => 1 + most(events.map((event) => event.queue));

function plot(report: Report, groups: KernelEvent[][], selected: number | undefined, theme: Theme) {
  const { steps } = report;
  const events = groups.flat();
  const queues = queuesOf(events);
  return {
    ...stepChart(theme, events.length),
    tooltip: tooltip(theme, (index, series) => {
      const { step, start_us, duration_us } = groups[series]![index]!;
      return {
        title: steps[step]!.name,
        rows: [
          ["Kernel", steps[step]!.kernel],
          ["Starts at", microseconds(start_us)],
          ["Takes", microseconds(duration_us)],
        ],
      };
    }),
    xAxis: figureAxis(theme, "x", "Time on the device's clock", microseconds),
    // The first queue is on top.
    yAxis: {
      ...figureAxis(theme, "y", "", (row) => (Number.isInteger(row) ? `Queue ${Math.abs(row)}` : "")),
      min: 0.5 - queues,
      max: 0.5,
      interval: 0.5,
      splitLine: { show: false },
    },
    series: groups.map((group) => {
      const op = leadingOperator(report, group[0]!.step);
      const boxes = group.map(({ step, queue, start_us, duration_us }) => ({
        value: [start_us, start_us + duration_us, -queue - 0.35, -queue + 0.35],
        strong: selected === undefined || step === selected,
      }));
      return rectangles(op, theme[operatorHue(op)], boxes, theme);
    }),
  } satisfies EChartsOption;
}

export function Timeline({ report, run, basis }: { report: Report; run: OpenClRun; basis: BasisName }) {
  const theme = useTheme();
  const [selected, select] = useSelectedStep(report);
  const groups = useMemo(() => {
    const opOf = ({ step }: KernelEvent) => leadingOperator(report, step);
    return [...new Set(run.timeline.map(opOf))].map((op) =>
      run.timeline.filter((event) => opOf(event) === op),
    );
  }, [report, run]);
  const option = useMemo(() => plot(report, groups, selected, theme), [report, groups, selected, theme]);
  if (groups.length === 0) return null;
  return (
    <Card
      title="OpenCL timeline"
      aside={
        <>
          {duration(run.kernel_ms)} in kernels. Gaps are the runtime's own time. <Basis of={basis} />
        </>
      }
    >
      <Chart
        option={option}
        height={120 + 48 * queuesOf(run.timeline)}
        label="Kernel launches on each queue, against time"
        onPick={(index, series) => select(groups[series]![index]!.step)}
      />
    </Card>
  );
}
