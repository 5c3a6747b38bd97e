import type { Confusion, ConfusionCell } from "../api/generated";
import { useFigures, useRun } from "../builds/context";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { exact, percent, sum } from "../ui/format";
import { type Column, Table } from "../ui/Table";

// With more classes than this, only the list of mistakes is shown.
const MOST_CLASSES = 24;
const FIRST_MISTAKES = 8;

/** The confusion of the run that gives the build's accuracy, if there is one. */
export function ConfusionCard() {
  const run = useRun(useFigures().data?.accuracy_run_id).data;
  const report = run?.report;
  if (!report?.confusion) return null;
  const { classes, cells } = report.confusion;
  const mistakes = cells.filter((cell) => cell.actual !== cell.predicted).sort((a, b) => b.count - a.count);
  const columns: Column<ConfusionCell>[] = [
    { title: "Label", cell: (cell) => classes[cell.actual] },
    { title: "Taken for", cell: (cell) => classes[cell.predicted] },
    { title: "Samples", kind: "number", cell: (cell) => exact(cell.count) },
  ];
  const drawn = classes.length <= MOST_CLASSES;
  const aside = (
    <>
      {percent(report.accuracy!)} right of {exact(report.labelled!)} in {run!.dataset_name}{" "}
      <Basis of={report.accuracy_basis} />
    </>
  );
  return (
    <Card title="Confusion" aside={aside} flush>
      <div className={drawn && mistakes.length > 0 ? "with-panel" : undefined}>
        {drawn && <Matrix confusion={report.confusion} />}
        {mistakes.length > 0 && (
          <Table
            label="Most frequent mistakes"
            columns={columns}
            rows={mistakes}
            firstRows={drawn ? FIRST_MISTAKES : undefined}
            rowKey={({ actual, predicted }) => `${actual} ${predicted}`}
          />
        )}
      </div>
    </Card>
  );
}

function Matrix({ confusion: { classes, cells } }: { confusion: Confusion }) {
  const rows = classes.map((_, actual) =>
    classes.map(
      (_, predicted) =>
        cells.find((cell) => cell.actual === actual && cell.predicted === predicted)?.count ?? 0,
    ),
  );
  return (
    <div className="table" role="group" aria-label="Confusion matrix, scrollable" tabIndex={0}>
      <table className="confusion" aria-label="Confusion matrix">
        <caption>Each row is a label, and each column the bundle's answer.</caption>
        <thead>
          <tr>
            <td />
            {classes.map((name, index) => (
              <th key={index} scope="col" title={name}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((counts, actual) => (
            <tr key={actual}>
              <th scope="row">{classes[actual]}</th>
              {counts.map((count, predicted) => {
                const tint = `var(--${actual === predicted ? "blue" : "heat"}) ${count && 12 + (38 * count) / sum(counts)}%`;
                return (
                  <td key={predicted} style={{ background: `color-mix(in srgb, ${tint}, var(--page))` }}>
                    {count || ""}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
