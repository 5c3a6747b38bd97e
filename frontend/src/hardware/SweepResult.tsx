import type { EChartsOption } from "echarts";
import { useMemo } from "react";
import type { SweepPoint, SweepReport } from "../api/generated";
import { Chart } from "../charts/Chart";
import { byteTicks, figureAxis, frame, tooltip } from "../charts/style";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { bytes, count, exact, label, most, percent } from "../ui/format";
import { type Column, Table } from "../ui/Table";
import { type Theme, useTheme } from "../ui/theme";

const RESOURCES = [
  { title: "MAC lanes", of: (point: SweepPoint) => point.lanes, show: exact },
  { title: "Data memory", of: (point: SweepPoint) => point.memory_bytes, show: bytes },
];

const showChange = (name: string, value: number) => (name.endsWith("bytes") ? bytes(value) : exact(value));

function scatter(
  points: SweepPoint[],
  { title, of, show }: (typeof RESOURCES)[number],
  theme: Theme,
): EChartsOption {
  const groups = [false, true].map((front) =>
    points.filter((point) => point.cycles !== null && point.on_front === front),
  );
  return {
    ...frame(theme),
    tooltip: tooltip(theme, (index, series) => {
      const { cycles, changes } = groups[series]![index]!;
      return {
        title: `${exact(cycles!)} cycles`,
        rows: Object.entries(changes).map(([name, value]) => [label(name), showChange(name, value)]),
      };
    }),
    xAxis: { ...figureAxis(theme, "x", title, show), ...byteTicks(most(points.map(of))) },
    yAxis: figureAxis(theme, "y", "Cycles", count),
    series: groups.map((group, front) => ({
      type: "scatter",
      name: front ? "Pareto front" : "Beaten",
      color: front ? theme.blue : theme["border-strong"],
      symbolSize: front ? 12 : 9,
      data: group.map((point) => [of(point), point.cycles]),
    })),
  };
}

export function SweepResult({ report: { points, basis } }: { report: SweepReport }) {
  const theme = useTheme();
  const options = useMemo(
    () => RESOURCES.map((resource) => scatter(points, resource, theme)),
    [points, theme],
  );
  const figure = (
    title: string,
    of: (point: SweepPoint) => number | null,
    show: (value: number) => string,
  ): Column<SweepPoint> => ({
    title,
    kind: "number",
    cell: (point) => (of(point) === null ? "–" : show(of(point)!)),
    sortBy: (point) => of(point) ?? Number.MAX_VALUE,
  });
  const columns: Column<SweepPoint>[] = [
    ...Object.keys(points[0]?.changes ?? {}).map((name) =>
      figure(
        label(name),
        (point) => point.changes[name]!,
        (value) => showChange(name, value),
      ),
    ),
    figure("Data memory", (point) => point.memory_bytes, bytes),
    figure("Cycles", (point) => point.cycles, exact),
    figure("Stalls", (point) => point.stall_cycles, exact),
    figure("Offloaded", (point) => point.offloaded_share, percent),
    {
      title: "Front",
      kind: "actions",
      cell: (point) => point.on_front && <span className="tag">on the front</span>,
    },
  ];
  const aside = (
    <>
      No other machine beats one on the front in cycles, lanes and memory at once. <Basis of={basis} />
    </>
  );
  return (
    <Card title="Cycles against resources" aside={aside} flush>
      <div className="panels">
        {RESOURCES.map(({ title }, index) => (
          <div key={title}>
            <Chart option={options[index]!} height={300} label={`Cycles against ${title}, listed below`} />
          </div>
        ))}
      </div>
      <Table
        label="Machines"
        columns={columns}
        rows={points}
        rowKey={(point) => points.indexOf(point)}
        initialOrder={{ title: "Cycles", descending: false }}
        errorOf={(point) => point.error}
      />
    </Card>
  );
}
