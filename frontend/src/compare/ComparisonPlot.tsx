import type { EChartsOption } from "echarts";
import { useMemo } from "react";
import { useNavigate } from "react-router";
import type { Figures } from "../api/generated";
import { Chart } from "../charts/Chart";
import { byteTicks, decades, figureAxis, frame, tooltip } from "../charts/style";
import { deviceHue } from "../targets/devices";
import { useChoice } from "../ui/address";
import { BASES, Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { bytes, duration, label, most } from "../ui/format";
import { Segments } from "../ui/Segments";
import { type Theme, useTheme } from "../ui/theme";
import { type Budget, judge, type Limit, LIMITS } from "./budget";
import { rowName } from "./figures";

const SIZES = LIMITS.filter(({ key }) => key === "ram" || key === "flash");

function scatter(rows: Figures[], size: Limit, widest: number, budget: Budget, theme: Theme): EChartsOption {
  const budgeted = Object.keys(budget).length > 0;
  const x = byteTicks(widest);
  const y = decades([...rows.map((row) => row.latency_ms!), ...(budget.latency ? [budget.latency] : [])]);
  const shared = frame(theme);
  const allowed: [object, object] = [
    { name: "Budget", xAxis: 0, yAxis: y.min },
    { xAxis: Math.min(x.max, budget[size.key] || x.max), yAxis: budget.latency || y.max },
  ];
  return {
    ...shared,
    grid: { ...shared.grid, top: 12 },
    tooltip: tooltip(theme, (index) => ({
      title: rowName(rows[index]!),
      rows: LIMITS.flatMap(({ title, of, show }) =>
        of(rows[index]!) === null ? [] : [[title, show(of(rows[index]!)!)]],
      ),
    })),
    xAxis: { ...figureAxis(theme, "x", `${size.title}, counted`, bytes), ...x },
    yAxis: { ...figureAxis(theme, "y", `Latency, ${rows[0]!.basis}`, duration), ...y },
    series: {
      type: "scatter",
      symbolSize: 14,
      label: {
        show: true,

        color: theme.text,
        formatter: ({ dataIndex }) => rowName(rows[dataIndex]!),
      },
      labelLayout: { moveOverlap: "shiftY" },
      data: rows.map((row) => {
        const colour = theme[deviceHue(row.target)];
        const filled = !budgeted || judge(row, budget).meets;
        return {
          value: [size.of(row)!, row.latency_ms!],
          label: { position: size.of(row)! > x.max / 2 ? "left" : "right" },
          itemStyle: {
            color: filled ? colour : theme.surface,
            borderColor: colour,
            borderWidth: 2,
            opacity: 1,
          },
        };
      }),
      markArea: {
        silent: true,
        itemStyle: { color: theme.success, opacity: 0.08 },
        label: { position: "insideBottomLeft", color: theme.success, opacity: 1 },
        data: budget.latency || budget[size.key] ? [allowed] : [],
      },
    },
  };
}

/** Latency against size. Each basis has a panel and a scale of its own, so that none is read against another. */
export function ComparisonPlot({ rows, budget }: { rows: Figures[]; budget: Budget }) {
  const theme = useTheme();
  const navigate = useNavigate();
  const [size, choose] = useChoice("against", SIZES);
  const panels = useMemo(() => {
    const timed = rows.filter((row) => row.latency_ms && size.of(row) !== null);
    const widest = most(timed.map((row) => size.of(row)!));
    return BASES.map((basis) => ({ basis, rows: timed.filter((row) => row.basis === basis) }))
      .filter((panel) => panel.rows.length > 0)
      .map((panel) => ({ ...panel, option: scatter(panel.rows, size, widest, budget, theme) }));
  }, [rows, size, budget, theme]);
  if (panels.length === 0) return null;

  const aside = (
    <>
      Lower and further left is better.
      {Object.keys(budget).length > 0 && " A hollow mark does not meet the budget."}
      <Segments label="Against" choices={SIZES} chosen={size.key} onChoose={choose} />
    </>
  );
  return (
    <Card title={`Latency against ${size.key === "ram" ? "RAM" : "flash"}`} aside={aside} flush>
      <div className="panels">
        {panels.map(({ basis, rows: shown, option }) => (
          <div key={basis}>
            <Basis of={basis} />
            <Chart
              option={option}
              height={270}
              label={`${label(basis)} latency against ${size.title}, listed above`}
              onPick={(index) => void navigate(`/builds/${shown[index]!.build_id}`)}
            />
          </div>
        ))}
      </div>
    </Card>
  );
}
