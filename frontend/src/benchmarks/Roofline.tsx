import { useQuery } from "@tanstack/react-query";
import type { EChartsOption } from "echarts";
import { useMemo } from "react";
import type { Report, Roof, RooflineChart, RooflinePoint } from "../api/generated";
import { rooflineQuery } from "../api/queries";
import { Chart } from "../charts/Chart";
import { decades, figureAxis, frame, tooltip } from "../charts/style";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { digits } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { leadingOperator, operatorHue } from "../ui/operators";
import { useSelectedStep } from "../ui/selection";
import { type Theme, useTheme } from "../ui/theme";

type Roofed = RooflineChart & { roof: Roof };
type Mark = RooflinePoint & { op: string };

function plot(report: Report, chart: Roofed, groups: Mark[][], selected: number, theme: Theme) {
  const { roof, points, bytes_of } = chart;
  const ridge = roof.gmacs / roof.gb_per_s;
  const x = decades([...points.map((point) => point.macs_per_byte), ridge]);
  const y = decades([...points.map((point) => point.gmacs), roof.gmacs]);
  const corners = [x.min, ridge, x.max].map((at) => [at, Math.min(roof.gmacs, at * roof.gb_per_s)]);
  return {
    ...frame(theme),
    tooltip: tooltip(theme, (index, series) => {
      const { step, macs_per_byte, gmacs } = groups[series]![index]!;
      return {
        title: report.steps[step]!.name,
        rows: [
          ["Step", `${step}`],
          ["MACs a byte", digits(macs_per_byte)],
          ["GMAC/s", digits(gmacs)],
        ],
      };
    }),
    xAxis: {
      ...figureAxis(theme, "x", `MACs a byte of ${bytes_of}`, digits),
      ...x,
    },
    yAxis: { ...figureAxis(theme, "y", "GMAC/s", digits), ...y },
    series: [
      ...groups.map((group) => ({
        type: "scatter" as const,
        name: group[0]!.op,
        color: theme[operatorHue(group[0]!.op)],
        data: group.map(({ step, macs_per_byte, gmacs }) => ({
          value: [macs_per_byte, gmacs],
          symbolSize: step === selected ? 16 : 10,
          itemStyle: { borderColor: step === selected ? theme.text : theme.surface, borderWidth: 1.5 },
        })),
      })),
      { type: "line", silent: true, symbol: "none", color: theme.muted, data: corners },
    ],
  } satisfies EChartsOption;
}

export function Roofline({ report, runId }: { report: Report; runId: string }) {
  return (
    <Loaded query={useQuery(rooflineQuery(runId))} what="roofline">
      {(chart) => chart.roof && <RooflineCard report={report} chart={chart as Roofed} />}
    </Loaded>
  );
}

function RooflineCard({ report, chart }: { report: Report; chart: Roofed }) {
  const theme = useTheme();
  const [selected = -1, select] = useSelectedStep(report);
  const groups = useMemo(() => {
    const marks = chart.points.map((point) => ({ ...point, op: leadingOperator(report, point.step) }));
    return [...new Set(marks.map((mark) => mark.op))].map((op) => marks.filter((mark) => mark.op === op));
  }, [report, chart]);
  const option = useMemo(
    () => plot(report, chart, groups, selected, theme),
    [report, chart, groups, selected, theme],
  );
  const { gmacs, gb_per_s, basis, method } = chart.roof;
  return (
    <Card
      title="Roofline"
      aside={
        <>
          The layers' times are <Basis of={chart.basis} />
        </>
      }
      flush
    >
      <div className="card-body">
        <Chart
          option={option}
          height={300}
          label="Each layer's rate against its arithmetic intensity"
          onPick={(index, series) => select(groups[series]![index]!.step)}
        />
      </div>
      <footer>
        The roof is {digits(gmacs)} GMAC/s and {digits(gb_per_s)} GB/s. <Basis of={basis} /> {method}
      </footer>
    </Card>
  );
}
