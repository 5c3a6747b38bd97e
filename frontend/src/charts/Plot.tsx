import { BarChart, CustomChart, LineChart, ScatterChart } from "echarts/charts";
import {
  DataZoomSliderComponent,
  GridComponent,
  LegendScrollComponent,
  MarkAreaComponent,
  MarkLineComponent,
  TooltipComponent,
} from "echarts/components";
import { type EChartsType, type ElementEvent, init, use as register } from "echarts/core";
import { LabelLayout } from "echarts/features";
import { CanvasRenderer } from "echarts/renderers";
import { useEffect, useEffectEvent, useRef } from "react";
import type { ChartProps } from "./Chart";

register([
  BarChart,
  CanvasRenderer,
  CustomChart,
  DataZoomSliderComponent,
  GridComponent,
  LabelLayout,
  LegendScrollComponent,
  LineChart,
  MarkAreaComponent,
  MarkLineComponent,
  ScatterChart,
  TooltipComponent,
]);

export default function Plot({ option, onPick, onPickColumn }: ChartProps) {
  const element = useRef<HTMLDivElement>(null);
  const chart = useRef<EChartsType>(null);
  const zoomed = useRef<{ start: number; end: number }>(null);

  const clickMark = useEffectEvent((data: number, series = 0) => onPick?.(data, series));
  const clickPlot = useEffectEvent(({ target, offsetX, offsetY }: ElementEvent) => {
    const point = [offsetX, offsetY];
    if (!onPickColumn || (target && onPick) || !chart.current!.containPixel("grid", point)) return;
    onPickColumn(Math.round(chart.current!.convertFromPixel("grid", point)[0]!));
  });

  useEffect(() => {
    const created = init(element.current);
    const observer = new ResizeObserver(() => created.resize());
    observer.observe(element.current!);
    created.on("click", "series", ({ dataIndex, seriesIndex }) => clickMark(dataIndex, seriesIndex));
    created.on("datazoom", (range) => void (zoomed.current = range as typeof zoomed.current));
    created.getZr().on("click", (event) => clickPlot(event));
    chart.current = created;
    return () => {
      observer.disconnect();
      created.dispose();
    };
  }, []);

  useEffect(() => {
    chart.current!.setOption(option, { notMerge: true });
    // Selecting a step draws the chart again, and must not undo its zoom.
    if (zoomed.current) chart.current!.dispatchAction({ ...zoomed.current, type: "dataZoom" });
  }, [option]);

  return <div ref={element} />;
}
