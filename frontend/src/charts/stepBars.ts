import type { EChartsOption } from "echarts";
import { operatorHue } from "../ui/operators";
import type { Theme } from "../ui/theme";
import { axis, stepChart, tooltip, type TooltipContent } from "./style";

export interface StepBar extends TooltipContent {
  op: string;
  /** Its label on the axis. */
  tick: string;
  value: number;
}

/** One bar for each step of the schedule, coloured by its operator. */
export function stepBars(
  bars: StepBar[],
  show: (value: number) => string,
  selected: number | undefined,
  theme: Theme,
): EChartsOption {
  const ops = [...new Set(bars.map((bar) => bar.op))];
  const stepsOf = ops.map((op) => [...bars.keys()].filter((step) => bars[step]!.op === op));
  return {
    ...stepChart(theme, bars.length),
    tooltip: {
      ...tooltip(theme, (index, series) => bars[stepsOf[series]![index]!]!),
      // The whole column answers to the pointer, since a quick step's bar is too low to point at.
      trigger: "axis",
      axisPointer: { type: "shadow" },
    },
    xAxis: {
      ...axis(theme),
      type: "category",
      name: "Step",
      nameLocation: "middle",
      nameGap: 28,
      data: bars.map((bar) => bar.tick),
      axisLabel: { color: theme.muted },
    },
    yAxis: { ...axis(theme), type: "value", axisLabel: { color: theme.muted, formatter: show } },
    series: ops.map((op, series) => ({
      type: "bar",
      name: op,
      color: theme[operatorHue(op)],
      barGap: "-100%",
      barMaxWidth: 48,
      barMinHeight: 2,
      itemStyle: { borderRadius: [2, 2, 0, 0] },
      data: stepsOf[series]!.map((step) => ({
        value: [step, bars[step]!.value],
        itemStyle: { opacity: selected === undefined || step === selected ? 1 : 0.4 },
      })),
    })),
  };
}
