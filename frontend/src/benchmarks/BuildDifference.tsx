import { useQuery } from "@tanstack/react-query";
import { GitCompareArrows } from "lucide-react";
import { type ReactNode, useState } from "react";
import type {
  BuildItem,
  Difference,
  LayerChange,
  LayerSide,
  OptionChange,
  TotalChange,
} from "../api/generated";
import { LARGEST_PAGE } from "../api/paging";
import { differenceQuery, goodBuildsQuery, historyQuery } from "../api/queries";
import { useBuild } from "../builds/context";
import { optionTags } from "../builds/describe";
import { rowName } from "../compare/figures";
import { cosine } from "../data/metrics";
import { Export } from "../ui/Actions";
import { useParameter } from "../ui/address";
import { Basis, type BasisName } from "../ui/Basis";
import { Card } from "../ui/Card";
import { type Choices, SelectField } from "../ui/Fields";
import { bytes, date, duration, exact, percent, plural } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Empty } from "../ui/Messages";
import { useSelectedStep } from "../ui/selection";
import { type Column, Name, Pick, Table } from "../ui/Table";

const UNITS: Record<string, (value: number) => string> = {
  ms: duration,
  bytes,
  count: exact,
  share: percent,
  cosine,
  error: (value) => value.toPrecision(4),
};
const NOTHING = <span className="muted">–</span>;

const OPTION_COLUMNS: Column<OptionChange>[] = [
  { title: "Setting", cell: (option) => option.name },
  { title: "Other", kind: "name", cell: (option) => option.before || NOTHING },
  { title: "This", kind: "name", cell: (option) => option.after || NOTHING },
];

const badge = (basis: BasisName | null) => basis && <Basis of={basis} />;

/** More is worse, but for a share or a cosine. */
function Change({ change, before, unit }: { change: number | null; before?: number | null; unit: string }) {
  if (change === null) return NOTHING;
  if (change === 0) return <span className="muted">same</span>;
  const sign = change < 0 ? "−" : "+";
  const isScore = unit === "share" || unit === "cosine";
  return (
    <span className={change < 0 === isScore ? "bad" : "good"}>
      {sign + UNITS[unit]!(Math.abs(change))}
      {Boolean(before) && !isScore && ` (${sign}${percent(Math.abs(change / before!))})`}
    </span>
  );
}

/** This version's builds, and the newest of each kind from the other versions. */
function useOtherBuilds(own: BuildItem[] | undefined): Choices | undefined {
  const { build } = useBuild();
  const history = useQuery(historyQuery(build.model_id)).data;
  if (!own || !history) return undefined;
  return [
    ...own
      .filter(({ id }) => id !== build.id)
      .map((other): Choices[number] => [
        other.id,
        [other.label ?? other.target, ...optionTags(other), date(other.created_at)].join(" · "),
      ]),
    ...history
      .filter(({ model }) => model.id !== build.model_id)
      .flatMap(({ model, figures }) =>
        figures.map((row): Choices[number] => [row.build_id, `Version ${model.version}: ${rowName(row)}`]),
      ),
  ];
}

export function BuildDifference() {
  const { build } = useBuild();
  const [stated, choose] = useParameter("from");
  const [most, setMost] = useState(LARGEST_PAGE);
  const own = useQuery(goodBuildsQuery(build.model_id, most)).data;
  const others = useOtherBuilds(own?.items);
  const older = own ? own.total - own.items.length : 0;
  const otherId = stated ?? others?.[0]?.[0];
  if (!others) return null;
  if (!otherId) {
    return (
      <div className="card">
        <Empty icon={GitCompareArrows} title="There is no other build to compare with">
          <p>Build this model with other options or hardware, or add a version of it.</p>
        </Empty>
      </div>
    );
  }
  const listed = others.some(([id]) => id === otherId);
  return (
    <>
      <div className="row">
        <SelectField
          inline
          label="The other build"
          choices={listed ? others : [[otherId, "The one in the link"], ...others]}
          value={otherId}
          onChange={choose}
        />
        {older > 0 && (
          <button className="small" onClick={() => setMost(Infinity)}>
            List {plural(older, "older build")} too
          </button>
        )}
        <Export
          className="push-right"
          label="Export the difference"
          path={`/builds/${otherId}/difference/${build.id}`}
        />
      </div>
      <Changes otherId={otherId} />
    </>
  );
}

function Changes({ otherId }: { otherId: string }) {
  return (
    <Loaded query={useQuery(differenceQuery(otherId, useBuild().build.id))} what="difference">
      {(difference) => (
        <>
          <Totals difference={difference} />
          <Layers difference={difference} />
          {difference.options.length > 0 && (
            <Card title="Settings that differ" flush>
              <Table
                label="Settings"
                columns={OPTION_COLUMNS}
                rows={difference.options}
                rowKey={({ name }) => name}
              />
            </Card>
          )}
        </>
      )}
    </Loaded>
  );
}

function Totals({ difference }: { difference: Difference }) {
  const side = (title: string, key: "before" | "after"): Column<TotalChange> => ({
    title,
    kind: "number",
    cell: (total) =>
      total[key] === null ? (
        NOTHING
      ) : (
        <>
          {UNITS[total.unit]!(total[key])} {total.unit === "ms" && badge(difference[`${key}_basis`])}
        </>
      ),
  });
  const columns: Column<TotalChange>[] = [
    { title: "Figure", cell: (total) => total.name },
    side("Other", "before"),
    side("This", "after"),
    { title: "Change", kind: "number", cell: (total) => <Change {...total} /> },
  ];
  const rows = difference.totals.filter(({ before, after }) => (before ?? after) !== null);
  return (
    <Card title="Totals" aside={<>All but latency {badge("counted")}</>} flush>
      <Table
        label="Totals"
        columns={columns}
        rows={rows}
        rowKey={({ name }) => name}
        noteOf={({ note }) => (note ? `${note} They cannot be compared.` : null)}
      />
    </Card>
  );
}

function Layers({ difference: { layers, before_basis, after_basis } }: { difference: Difference }) {
  const [selected, select] = useSelectedStep(useBuild().report);
  const describe = (side: LayerSide | null): ReactNode =>
    side ? (
      <>
        {side.latency_ms !== null && duration(side.latency_ms)}
        <small>{bytes(side.live_bytes)} alive</small>
      </>
    ) : (
      NOTHING
    );
  const columns: Column<LayerChange>[] = [
    {
      title: "Layer",
      kind: "name",
      cell: ({ name, before, after }) => (
        <>
          {after?.steps.length ? (
            <Pick name={name} onPick={() => select(after.steps[0]!)} />
          ) : (
            <Name>{name}</Name>
          )}
          <small>{[...new Set([before?.kernel ?? "absent", after?.kernel ?? "absent"])].join(" → ")}</small>
        </>
      ),
    },
    { title: "Other", kind: "number", badge: badge(before_basis), cell: ({ before }) => describe(before) },
    { title: "This", kind: "number", badge: badge(after_basis), cell: ({ after }) => describe(after) },
    {
      title: "Change in time",
      kind: "number",
      cell: (layer) => (
        <Change change={layer.latency_change_ms} before={layer.before?.latency_ms} unit="ms" />
      ),
      sortBy: before_basis === after_basis ? (layer) => layer.latency_change_ms ?? 0 : undefined,
    },
    {
      title: "Change in the arena",
      kind: "number",
      badge: badge("counted"),
      cell: ({ before, after }) => (
        <Change change={before && after && after.live_bytes - before.live_bytes} unit="bytes" />
      ),
    },
  ];
  return (
    <Card title="Layer by layer" flush>
      <Table
        label="Layer by layer"
        columns={columns}
        rows={layers}
        rowKey={(layer) => layers.indexOf(layer)}
        isSelected={({ after }) => after?.steps.includes(selected ?? -1) ?? false}
      />
    </Card>
  );
}
