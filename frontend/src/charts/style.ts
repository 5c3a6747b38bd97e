import type { EChartsOption, TooltipComponentOption } from "echarts";
import type { Theme } from "../ui/theme";

// With more steps than this, a slider under the chart zooms into a range of them.
const MOST_STEPS_WITHOUT_SLIDER = 80;

/** What every chart shares. */
export function frame(theme: Theme) {
  return {
    animation: false,
    textStyle: { fontFamily: theme.font },
    grid: { left: 76, right: 28, top: 40, bottom: 46, outerBoundsMode: "none" },
    legend: {
      // On a narrow screen, a second line would lie over the plot.
      type: "scroll",
      pageIconSize: 10,
      pageIconColor: theme.text,
      pageIconInactiveColor: theme["border-strong"],
      pageTextStyle: { color: theme.muted },
      top: 0,
      right: 8,
      icon: "roundRect",
      itemWidth: 11,
      itemHeight: 11,
      itemGap: 18,
      inactiveColor: theme["border-strong"],
      textStyle: { color: theme.text },
    },
  } satisfies EChartsOption;
}

/** What every chart over a schedule's steps shares. */
export function stepChart(theme: Theme, steps: number): EChartsOption {
  const slider = steps > MOST_STEPS_WITHOUT_SLIDER;
  const shared = frame(theme);
  return {
    ...shared,
    grid: { ...shared.grid, right: 16, bottom: slider ? 76 : 46 },
    dataZoom: slider
      ? {
          type: "slider",
          filterMode: "none",
          height: 18,
          bottom: 8,
          showDetail: false,
          showDataShadow: false,
          brushSelect: false,
          borderColor: theme.border,
        }
      : [],
  };
}

export function axis(theme: Theme) {
  return {
    axisLine: { show: false },
    axisTick: { show: false },
    splitLine: { lineStyle: { color: theme.border } },
    nameTextStyle: { color: theme.muted },
    nameMoveOverlap: false,
  };
}

type Show = (value: number) => string;

/** An axis of figures, with its title along it. */
export function figureAxis(theme: Theme, along: "x" | "y", name: string, formatter: Show) {
  return {
    ...axis(theme),
    type: "value" as const,
    name,
    nameLocation: "middle" as const,
    nameGap: along === "x" ? 30 : 62,
    axisLabel: { color: theme.muted, formatter, hideOverlap: true },
  };
}

/** Ticks at a power of two are round numbers of KiB. */
export function byteTicks(highest: number) {
  const interval = 2 ** Math.ceil(Math.log2(Math.max(8, highest) / 6));
  return { min: 0, interval, max: interval * Math.ceil((1.04 * highest) / interval) };
}

/** A logarithmic axis over the whole decades that hold some values. */
export function decades(values: number[]) {
  const powers = values.map(Math.log10).sort((a, b) => a - b);
  return {
    type: "log" as const,
    min: 10 ** Math.floor(powers[0]! - 0.05),
    max: 10 ** Math.ceil(powers.at(-1)! + 0.05),
  };
}

export interface TooltipContent {
  title: string;
  rows: [term: string, value: string][];
}

/**
 * The only way to a tooltip. ECharts takes a formatter's string as HTML, and names come from the
 * user's model, so this builds elements instead.
 */
export function tooltip(
  theme: Theme,
  describe: (dataIndex: number, seriesIndex: number) => TooltipContent,
): TooltipComponentOption {
  const element = (tag: string, ...children: (string | Node)[]) => {
    const created = document.createElement(tag);
    created.append(...children);
    return created;
  };
  return {
    confine: true,
    className: "chart-tooltip",
    transitionDuration: 0,
    backgroundColor: theme.surface,
    borderColor: theme["border-strong"],
    textStyle: { color: theme.text, fontSize: 12 },
    formatter: (params) => {
      const { dataIndex, seriesIndex = 0 } = [params].flat()[0]!;
      const { title, rows } = describe(dataIndex, seriesIndex);
      const list = element(
        "dl",
        ...rows.flatMap(([term, value]) => [element("dt", term), element("dd", value)]),
      );
      list.className = "facts";
      return element("div", element("strong", title), list);
    },
  };
}
