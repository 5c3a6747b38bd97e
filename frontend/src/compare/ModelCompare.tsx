import { useQuery } from "@tanstack/react-query";
import { Play } from "lucide-react";
import { useMemo, useState } from "react";
import { NavigationType, useLocation, useNavigationType, useSearchParams } from "react-router";
import { cancelComparison, type ComparisonItem, type Figures } from "../api/generated";
import { comparisonsQuery, isActive, targetsQuery } from "../api/queries";
import { RebuildToFit } from "../builds/Rebuild";
import { useModel } from "../models/context";
import { OTHER_SHAPES } from "../models/pins";
import { ForEditors } from "../projects/current";
import { deviceHue } from "../targets/devices";
import { Action, Export } from "../ui/Actions";
import { useChangeAddress, useParameter } from "../ui/address";
import { BASES } from "../ui/Basis";
import { Card } from "../ui/Card";
import { Options, TextField } from "../ui/Fields";
import { briefly, date, plural } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Swatch } from "../ui/Swatch";
import { type Column, Table } from "../ui/Table";
import { type Budget, budgetOf, type Limit, LIMITS } from "./budget";
import { ComparisonPlot } from "./ComparisonPlot";
import { BuildLink, figureColumns, RowControl, Verdict } from "./figures";
import { useStartComparison } from "./start";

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
  const [params] = useSearchParams();
  const { current: judged } = comparison;
  const budget = useMemo(() => (judged ? budgetOf(params) : {}), [judged, params]);
  const describe = ({ created_at, rows, current }: ComparisonItem) =>
    [date(created_at), plural(rows.length, "build"), ...(current ? [] : [OTHER_SHAPES])].join(" · ");

  const aside = (
    <>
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
        <div className="budget" role="group" aria-label="Budget">
          {judged ? (
            <>
              <p>
                <strong>Your budget</strong>
                <small>It marks the rows, and builds nothing.</small>
              </p>
              {LIMITS.map((limit) => (
                <LimitField key={limit.key} limit={limit} />
              ))}
            </>
          ) : (
            <p>
              <strong>These builds are not judged</strong>
              <small>They are of other shapes or outputs than this model has now.</small>
            </p>
          )}
        </div>
        <ComparisonTable rows={comparison.rows} budget={budget} />
        <footer>
          RAM is the bundle's arena, and what it uses of an accelerator's own memories. The stack, and what a
          driver takes, come on top. "Off the CPU" is the share of MACs that the device runs, even as plain
          loops; Support shows the share on its fast kernels.
        </footer>
      </Card>
      <ComparisonPlot rows={comparison.rows} budget={budget} />
    </>
  );
}

function LimitField({ limit }: { limit: Limit }) {
  const [stated] = useParameter(limit.key);
  const change = useChangeAddress();
  // The address follows the keys a moment late, so the field keeps its own text until a link or Back is followed.
  const [text, setText] = useState(stated ?? "");
  const { key } = useLocation();
  const navigation = useNavigationType();
  const [seen, setSeen] = useState(key);
  if (key !== seen) {
    setSeen(key);
    if (navigation !== NavigationType.Replace) setText(stated ?? "");
  }
  const invalid = text.trim() !== "" && !(limit.parse(text) > 0);
  // Without a unit, or with a comma, it could mean something else.
  const reading = /,|\d\s*$/.test(text) ? `Read as ${limit.show(limit.parse(text))}` : undefined;
  return (
    <TextField
      label={`${limit.title} at ${limit.least ? "least" : "most"}`}
      placeholder={`such as ${limit.example}`}
      aria-invalid={invalid}
      hint={invalid ? `Write it like ${limit.example}.` : reading}
      value={text}
      onChange={(typed) => {
        setText(typed);
        change({ [limit.key]: typed || null });
      }}
    />
  );
}

export function ComparisonTable({ rows, budget = {} }: { rows: Figures[]; budget?: Budget }) {
  const columns: Column<Figures>[] = [
    { title: "Hardware", cell: (row) => <BuildLink row={row} /> },
    ...figureColumns(budget),
    {
      title: "Verdict",
      kind: "actions",
      cell: (row) => (
        <span className="row">
          {row.status === "succeeded" && <Verdict row={row} budget={budget} />}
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
