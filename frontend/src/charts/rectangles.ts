import type { CustomSeriesOption } from "echarts";
import type { Theme } from "../ui/theme";

export interface Box {
  /** Left, right, bottom and top, in the axes' units. */
  value: number[];
  strong: boolean;
}

/** A series of rectangles. Their fill is translucent, so that an overlap shows darker. */
export function rectangles(name: string, colour: string, boxes: Box[], theme: Theme): CustomSeriesOption {
  return {
    type: "custom",
    name,
    color: colour,
    clip: true,
    encode: { x: [0, 1], y: [2, 3] },
    data: boxes.map((box) => box.value),
    renderItem: ({ dataIndex }, api) => {
      const [left = 0, bottom = 0] = api.coord([api.value(0), api.value(2)]);
      const [right = 0, top = 0] = api.coord([api.value(1), api.value(3)]);
      // Even the smallest stays large enough to see and to point at.
      const height = Math.max(3, bottom - top - 3);
      const width = Math.max(1, right - left - 3);
      const fillOpacity = boxes[dataIndex]!.strong ? 0.62 : 0.22;
      return {
        type: "rect",
        shape: { x: left + 1.5, y: bottom - height - 1, width, height, r: 2 },
        style: { fill: colour, fillOpacity, stroke: colour, lineWidth: 1 },
        emphasis: { style: { fillOpacity: 0.9, stroke: theme.text } },
      };
    },
  };
}
