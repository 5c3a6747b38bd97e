import { useQuery } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { useCallback } from "react";
import { Link, useLocation, useNavigate } from "react-router";
import { cancelComparison, type ComparisonItem, type Figures } from "../api/generated";
import { comparisonsQuery, isActive, targetsQuery, verdictQuery } from "../api/queries";
import { RebuildToFit } from "../builds/Rebuild";
import { useModel } from "../models/context";
import { OTHER_SHAPES } from "../models/pins";
import { ForEditors } from "../projects/current";
import { deviceHue } from "../targets/devices";
import { Action, Export } from "../ui/Actions";
import { useParameter } from "../ui/address";
import { BASES } from "../ui/Basis";
import { Card } from "../ui/Card";
import { Options } from "../ui/Fields";
import { briefly, date, plural } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Failure } from "../ui/Messages";
import { Swatch } from "../ui/Swatch";
import { type Column, Table } from "../ui/Table";
import type { FindingsOf } from "./budget";
import { BudgetBar } from "./BudgetBar";
import { ComparisonPlot } from "./ComparisonPlot";
import { BuildLink, figureColumns, RowControl, rowName, Verdict } from "./figures";
import { useStartComparison } from "./start";
import { useBudget } from "./useBudget";

const GROUPS = {
  measured: "Measured by a clock, fastest first",
  counted: "Counted by a simulator, fastest first",
  estimated: "Estimated from a model of the hardware, fastest first",
};

const groupOf = (row: Figures) =>
  row.basis ? GROUPS[row.basis] : isActive(row) ? "Under way" : "No latency";

/** Rows are ranked by latency only among those of the same basis. */
function inGroups(rows: Figures[]): Figures[] {
  const rank = (row: Figures) =>
    row.basis ? BASES.indexOf(row.basis) : BASES.length + Number(!isActive(row));
  return rows.toSorted((a, b) => rank(a) - rank(b) || (a.latency_ms ?? 0) - (b.latency_ms ?? 0));
}

export function ModelCompare() {
  const [chosen, choose] = useParameter("comparison");
  return (
    <Loaded query={useQuery(comparisonsQuery(useModel().model.id))} what="comparisons">
      {({ items }) => {
        const shown = items.find(({ id }) => id === chosen) ?? items.find(({ current }) => current);
        if (shown) return <Comparisons comparisons={items} comparison={shown} onChoose={choose} />;
        return (
          <>
            <FirstComparison />
            {items[0] && (
              <p className="row muted">
                Earlier comparisons are of other shapes or outputs than this model has now.
                <button className="small" onClick={() => choose(items[0]!.id)}>
                  Show them
                </button>
              </p>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

export function FirstComparison() {
  const start = useStartComparison(useModel().model.id);
  const targets = useQuery(targetsQuery).data ?? [];
  return (
    <section className="card invitation" aria-label="Which hardware?">
      <div>
        <h2>Which hardware suits this model?</h2>
        <p className="muted">
          See latency, RAM, flash and the share offloaded side by side, and what limits each.
        </p>
        <ForEditors>
          <Action className="primary" icon={<Play aria-hidden />} action={() => start()}>
            Run on every target
          </Action>
        </ForEditors>
      </div>
      <ul>
        {targets.map(({ name, summary }) => (
          <li key={name}>
            <Swatch hue={deviceHue(name)}>{name}</Swatch> <small>{summary}</small>
          </li>
        ))}
      </ul>
    </section>
  );
}

interface ComparisonsProps {
  comparisons: ComparisonItem[];
  comparison: ComparisonItem;
  onChoose: (id: string) => void;
}

function Comparisons({ comparisons, comparison, onChoose }: ComparisonsProps) {
  const navigate = useNavigate();
  const { search } = useLocation();
  const budget = useBudget();
  const judged = comparison.current ? budget.judged : undefined;
  const verdict = useQuery(verdictQuery(comparison, judged));
  const findings = judged && verdict.data?.findings;
  const findingsOf = useCallback(
    (row: Figures) => findings?.filter(({ build }) => build === row.build_id) ?? [],
    [findings],
  );
  const describe = ({ created_at, rows, current }: ComparisonItem) =>
    [date(created_at), plural(rows.length, "build"), ...(current ? [] : [OTHER_SHAPES])].join(" · ");

  const aside = (
    <>
      <Link to={`/models/${comparison.model_id}/fit${search}`}>Find what fits this budget</Link>
      <select aria-label="Comparison" value={comparison.id} onChange={({ target }) => onChoose(target.value)}>
        <Options choices={comparisons.map((each) => [each.id, describe(each)])} />
      </select>
      {comparison.finished ? (
        <Export path={`/comparisons/${comparison.id}`} />
      ) : (
        <ForEditors>
          <Action action={() => cancelComparison({ path: { comparison_id: comparison.id } })}>
            Cancel all
          </Action>
        </ForEditors>
      )}
    </>
  );
  return (
    <>
      <Card title="Side by side" aside={aside} flush>
        {comparison.current ? (
          <BudgetBar budget={budget} about="It marks the rows, and builds nothing." />
        ) : (
          <div className="budget" role="group" aria-label="Budget">
            <p>
              <strong>These builds are not judged</strong>
              <small>They are of other shapes or outputs than this model has now.</small>
            </p>
          </div>
        )}
        {judged && verdict.error && (
          <Failure title="The rows could not be judged" message={verdict.error.message} />
        )}
        <ComparisonTable
          rows={comparison.rows}
          findingsOf={findingsOf}
          unread={comparison.current ? budget.faults.map(({ path }) => path) : []}
        />
        <footer>
          RAM is the bundle's arena, and what it uses of an accelerator's own memories. The stack, and what a
          driver takes, come on top. "Off the CPU" is the share of MACs that the device runs, even as plain
          loops; Support shows the share on its fast kernels.
        </footer>
      </Card>
      <ComparisonPlot
        rows={comparison.rows}
        limits={judged && budget.limits}
        findingsOf={findingsOf}
        nameOf={rowName}
        onPick={(row) => void navigate(`/builds/${row.build_id}`)}
      />
    </>
  );
}

interface TableProps {
  rows: Figures[];
  findingsOf?: FindingsOf<Figures>;
  unread?: string[];
}

export function ComparisonTable({ rows, findingsOf = () => [], unread }: TableProps) {
  const columns: Column<Figures>[] = [
    { title: "Hardware", cell: (row) => <BuildLink row={row} /> },
    ...figureColumns(findingsOf),
    {
      title: "Verdict",
      kind: "actions",
      cell: (row) => (
        <span className="row">
          {row.status === "succeeded" && <Verdict findings={findingsOf(row)} unread={unread} />}
          {row.error_details?.code === "budget" && row.current ? (
            <RebuildToFit buildId={row.build_id} details={row.error_details} className="small" />
          ) : (
            <RowControl row={row} />
          )}
        </span>
      ),
    },
  ];
  return (
    <Table
      label="Comparison"
      columns={columns}
      rows={inGroups(rows)}
      rowKey={(row) => row.build_id}
      groupOf={groupOf}
      errorOf={(row) => row.error}
      noteOf={(row) => row.limit && briefly(row.limit)}
    />
  );
}
