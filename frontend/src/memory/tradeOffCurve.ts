import type { EChartsOption } from "echarts";
import type { TradeOffPoint } from "../api/generated";
import { bytes, plural } from "../ui/format";
import type { Theme } from "../ui/theme";
import { byteTicks, figureAxis, frame, tooltip } from "../charts/style";

/** Its RAM is the arena and what the build uses of an accelerator's own memories. */
export type Plan = TradeOffPoint & { ram_bytes: number };

export const relativeTime = (value: number) => `${value.toFixed(2)}×`;

/**
 * The fastest plan that each size of RAM allows: a staircase, since a plan also fits in any more.
 * The points come smallest first.
 */
export function tradeOff(points: Plan[], theme: Theme): EChartsOption {
  const slowest = Math.max(...points.map((point) => point.relative_time));
  const interval = 10 ** Math.ceil(Math.log10(Math.max(0.01, (slowest - 1) / 8)));
  const shared = frame(theme);
  return {
    ...shared,
    grid: { ...shared.grid, top: 28 },
    tooltip: tooltip(theme, (index) => ({
      title: plural(points[index]!.ram_bytes, "byte"),
      rows: [["Time", `${relativeTime(points[index]!.relative_time)}, ${points[index]!.time_basis}`]],
    })),
    xAxis: { ...figureAxis(theme, "x", "RAM, counted", bytes), ...byteTicks(points.at(-1)!.ram_bytes) },
    yAxis: {
      ...figureAxis(theme, "y", `Time, ${points[0]!.time_basis}`, relativeTime),
      // Round ticks, one of which is 1.
      interval,
      min: 1 - interval,
      max: 1 + interval * (Math.floor((slowest - 1) / interval) + 1),
    },
    series: {
      type: "line",
      step: "end",
      color: theme.blue,
      showAllSymbol: true,
      data: points.map(({ ram_bytes, relative_time, chosen }) => ({
        value: [ram_bytes, relative_time],
        symbol: chosen ? "circle" : "emptyCircle",
        symbolSize: chosen ? 14 : 12,
        label: { show: chosen, position: "top", formatter: "This build", color: theme.text },
      })),
    },
  };
}
