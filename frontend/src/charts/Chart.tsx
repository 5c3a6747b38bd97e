import type { EChartsOption } from "echarts";
import { lazy, Suspense } from "react";

export interface ChartProps {
  /** Keep it the same object between renders that change nothing: a new one draws the chart again. */
  option: EChartsOption;
  label: string;
  height: number;
  /** A click on a mark. The table beside each chart does the same by keyboard. */
  onPick?: (dataIndex: number, seriesIndex: number) => void;
  /** A click anywhere else in the plot, at this value of the horizontal axis. */
  onPickColumn?: (x: number) => void;
}

// ECharts is larger than all the rest of the page, so it loads with the first chart.
const Plot = lazy(() => import("./Plot"));

export function Chart(props: ChartProps) {
  return (
    <div className="chart" role="img" aria-label={props.label} style={{ height: props.height }}>
      <Suspense>
        <Plot {...props} />
      </Suspense>
    </div>
  );
}
