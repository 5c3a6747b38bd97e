import type { EChartsOption } from "echarts";
import { useMemo } from "react";
import type { Report, TtaActivity, TtaUse } from "../api/generated";
import { Chart } from "../charts/Chart";
import { axis, stepChart, tooltip } from "../charts/style";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { exact, percent, plural } from "../ui/format";
import { useSelectedStep } from "../ui/selection";
import { Share } from "../ui/Share";
import { type Hue, type Theme, useTheme } from "../ui/theme";

const ROW_PIXELS = 19;

/** One resource, and the cycles of some stretch in which it was busy. */
interface Track {
  name: string;
  hue: Hue;
  busy: (use: TtaUse) => number;
}

function tracksOf(total: TtaUse): Track[] {
  const each = (kind: "units" | "buses" | "stalls", hue: Hue, prefix = ""): Track[] =>
    Object.keys(total[kind]).map((key) => ({ name: prefix + key, hue, busy: (use) => use[kind][key] ?? 0 }));
  return [
    { name: "MAC lanes", hue: "green", busy: (use) => use.lane_use * use.cycles },
    ...each("units", "blue"),
    ...each("buses", "violet"),
    ...each("stalls", "rose", "stall: "),
  ];
}

function heatmap({ steps }: Report, activity: TtaActivity, tracks: Track[], marked: number, theme: Theme) {
  const cells = activity.steps.flatMap((use, step) =>
    use ? tracks.map(({ busy }, track) => ({ step, track, share: busy(use) / (use.cycles || 1), use })) : [],
  );
  const shared = stepChart(theme, steps.length);
  const labels = { color: theme.muted, fontSize: 11 };
  return {
    ...shared,
    grid: { ...shared.grid, left: 104, top: 4 },
    tooltip: tooltip(theme, (index) => {
      const { step, track, share, use } = cells[index]!;
      return {
        title: steps[step]!.name,
        rows: [[tracks[track]!.name, `${percent(share)} of ${plural(use.cycles, "cycle")}`]],
      };
    }),
    xAxis: {
      ...axis(theme),
      type: "category",
      name: "Step",
      nameLocation: "middle",
      nameGap: 28,
      data: steps.map((_, step) => `${step}`),
      axisLabel: labels,
    },
    yAxis: {
      ...axis(theme),
      type: "category",
      inverse: true,
      data: tracks.map((track) => track.name),
      axisLabel: { ...labels, interval: 0 },
    },
    series: {
      type: "custom",
      clip: true,
      data: cells.map(({ step, track }) => [step, track]),
      renderItem: ({ dataIndex }, api) => {
        const { step, track, share } = cells[dataIndex]!;
        const [x = 0, y = 0] = api.coord([step, track]);
        const [width = 0, height = 0] = api.size!([1, 1]) as number[];
        const fill = theme[tracks[track]!.hue];
        return {
          type: "rect",
          shape: {
            x: x - width / 2,
            y: y - height / 2,
            width: Math.max(1, width - 2),
            height: height - 2,
            r: 2,
          },
          style: {
            fill,
            fillOpacity: 0.05 + 0.95 * Math.min(1, share),
            stroke: step === marked ? theme.text : undefined,
            lineWidth: 1,
          },
        };
      },
    },
  } satisfies EChartsOption;
}

export function Activity({ report, activity }: { report: Report; activity: TtaActivity }) {
  const theme = useTheme();
  const [selected = -1, select] = useSelectedStep(report);
  const tracks = useMemo(() => tracksOf(activity.total), [activity]);
  const option = useMemo(
    () => heatmap(report, activity, tracks, selected, theme),
    [report, activity, tracks, selected, theme],
  );
  const use = activity.steps[selected] ?? activity.total;
  return (
    <Card
      title="Bus and unit activity"
      aside={
        <>
          The stronger the colour, the more of a step's cycles. <Basis of={activity.basis} />
        </>
      }
      flush
    >
      <div className="with-panel">
        <Chart
          option={option}
          height={80 + ROW_PIXELS * tracks.length}
          label="The use of each bus and unit in each step, listed beside"
          onPickColumn={select}
        />
        <section className="panel" aria-label="Use">
          <div className="row">
            <h3>{use === activity.total ? "Whole run" : `Step ${selected}`}</h3>
            <strong className="push-right">{exact(use.cycles)} cycles</strong>
          </div>
          <ul className="uses">
            {tracks.map(({ name, busy, hue }) => (
              <li key={name}>
                {name} <Share part={busy(use)} whole={use.cycles} hue={hue} />
              </li>
            ))}
          </ul>
        </section>
      </div>
    </Card>
  );
}
