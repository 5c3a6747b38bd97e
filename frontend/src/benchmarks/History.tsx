import type { EChartsOption } from "echarts";
import { TrendingUp } from "lucide-react";
import { useMemo } from "react";
import type { Figures, VersionFigures } from "../api/generated";
import { Chart } from "../charts/Chart";
import { axis, figureAxis, frame, tooltip } from "../charts/style";
import { type Limit, LIMITS } from "../compare/budget";
import { BuildLink, figureColumns, rowName } from "../compare/figures";
import { deviceHue } from "../targets/devices";
import { useChoice } from "../ui/address";
import { BASES, Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { Empty } from "../ui/Messages";
import { Segments } from "../ui/Segments";
import { type Column, Table } from "../ui/Table";
import { type Theme, useTheme } from "../ui/theme";

type Row = Figures & { version: number };

const DASHES = ["solid", "dashed", "dotted"] as const;

const COLUMNS: Column<Row>[] = [
  { title: "Build", kind: "name", cell: (row) => <BuildLink row={row} /> },
  ...figureColumns<Row>(),
];

function lines(rows: Row[], versions: number[], metric: Limit, theme: Theme): EChartsOption {
  const groups = [...new Set(rows.map(rowName))].map((name) => rows.filter((row) => rowName(row) === name));
  return {
    ...frame(theme),
    tooltip: tooltip(theme, (index, series) => {
      const row = groups[series]![index]!;
      return {
        title: `${rowName(row)}, version ${row.version}`,
        rows: [[metric.title, metric.show(metric.of(row)!, row)]],
      };
    }),
    xAxis: {
      ...axis(theme),
      type: "category",
      data: versions.map((version) => `v${version}`),
      axisLabel: { color: theme.muted },
    },
    yAxis: figureAxis(theme, "y", metric.title, (value) => metric.show(value, rows[0])),
    series: groups.map((group, place) => {
      const { target } = group[0]!;
      const alike = groups.slice(0, place).filter(([first]) => first!.target === target).length;
      return {
        type: "line",
        name: rowName(group[0]!),
        color: theme[deviceHue(target)],
        lineStyle: { type: DASHES[alike % DASHES.length] },
        symbol: "circle",
        symbolSize: 8,
        data: group.map((row) => [versions.indexOf(row.version), metric.of(row)]),
      };
    }),
  };
}

/** A model's figures over its versions. Latencies have a panel for each basis. */
export function History({ versions, total }: { versions: VersionFigures[]; total: number }) {
  const theme = useTheme();
  const [metric, choose] = useChoice("show", LIMITS);
  const rows = useMemo(
    () =>
      versions.flatMap(({ model, figures }) =>
        figures.map((row): Row => ({ ...row, version: model.version })),
      ),
    [versions],
  );
  const panels = useMemo(() => {
    const numbers = versions.map(({ model }) => model.version);
    const basisOf = (row: Row) => (metric.key === "latency" ? row.basis : "counted");
    return BASES.flatMap((basis) => {
      const shown = rows.filter((row) => metric.of(row) !== null && basisOf(row) === basis);
      return shown.length > 0 ? [{ basis, option: lines(shown, numbers, metric, theme) }] : [];
    });
  }, [versions, rows, metric, theme]);

  return (
    <Card
      title="History"
      aside={<Segments label="Show" choices={LIMITS} chosen={metric.key} onChoose={choose} />}
      flush
    >
      {panels.length === 0 && (
        <Empty icon={TrendingUp} title="No version has this figure yet">
          <p>Each version's newest build for each kind of hardware shows here.</p>
        </Empty>
      )}
      <div className="panels">
        {panels.map(({ basis, option }) => (
          <div key={basis}>
            <Basis of={basis} />
            <Chart
              option={option}
              height={280}
              label={`${metric.title} of each version, ${basis}, listed below`}
            />
          </div>
        ))}
      </div>
      {rows.length > 0 && (
        <Table
          label="History"
          columns={COLUMNS}
          rows={rows.toSorted((a, b) => b.version - a.version)}
          rowKey={(row) => row.build_id}
          groupOf={(row) => `Version ${row.version}`}
        />
      )}
      {total > versions.length && (
        <footer>
          These are the last {versions.length} of {total} versions.
        </footer>
      )}
    </Card>
  );
}
