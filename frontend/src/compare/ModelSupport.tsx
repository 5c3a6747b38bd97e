import { useQuery } from "@tanstack/react-query";
import { use, useEffect, useRef, useState } from "react";
import { createSupport, type NodeInfo, type NodeSupport, type SupportTable } from "../api/generated";
import { supportQuery, supportsQuery } from "../api/queries";
import { useModel } from "../models/context";
import { useCanEdit } from "../projects/current";
import { useParameter } from "../ui/address";
import { Card } from "../ui/Card";
import { Check, SearchField } from "../ui/Fields";
import { Figure, Figures } from "../ui/Figures";
import { percent } from "../ui/format";
import { Unfinished } from "../ui/Jobs";
import { Loaded } from "../ui/Loaded";
import { Notes } from "../ui/Messages";
import { shortenQuoted, ShortNames } from "../ui/shortNames";
import { outermost, withInner } from "../ui/nodes";
import { useSelectedNode } from "../ui/selection";
import { Swatch } from "../ui/Swatch";
import { type Column, Pick, Table } from "../ui/Table";
import type { Hue } from "../ui/theme";

const STATES: Record<NodeSupport["status"], [word: string, hue: Hue]> = {
  accelerated: ["Accelerated", "green"],
  plain: ["Plain loops", "amber"],
  host: ["On the host", "rose"],
  free: ["No code", "slate"],
};

const isRefusal = (support?: NodeSupport) => support?.status === "host" || support?.status === "plain";

export function ModelSupport() {
  return useCanEdit() ? <StartedSurvey /> : <StoredSurvey />;
}

/** The server starts a survey unless it has an equal one. */
function StartedSurvey() {
  const { model } = useModel();
  const asked = useQuery({
    queryKey: ["survey", model.id, model.options],
    queryFn: async () => (await createSupport({ path: { model_id: model.id } })).data.id,
    staleTime: Infinity,
    meta: { lasting: true },
  });
  return (
    <Loaded query={asked} what="support table">
      {(id) => <Survey id={id} />}
    </Loaded>
  );
}

/** A viewer can start none, and sees the newest of the model's present graph. */
function StoredSurvey() {
  return (
    <Loaded query={useQuery(supportsQuery(useModel().model.id))} what="support table">
      {({ items }) => {
        const survey = items.find(({ current }) => current);
        if (survey) return <Survey id={survey.id} />;
        return (
          <div className="card empty">This table is made when an editor of the project first opens it.</div>
        );
      }}
    </Loaded>
  );
}

function Survey({ id }: { id: string }) {
  return (
    <Loaded query={useQuery(supportQuery(id))} what="support table">
      {(job) => (job.report ? <Matrix table={job.report} /> : <Unfinished job={job} noun="survey" />)}
    </Loaded>
  );
}

function Matrix({ table }: { table: SupportTable }) {
  const { targets, faults } = table;
  const { report } = useModel();
  const graph = table.graph ?? report.graph;
  const [selected, select] = useSelectedNode(graph);
  const [only, setOnly] = useParameter("only");
  const [text, setText] = useState("");
  const matrix = useRef<HTMLDivElement>(null);
  const picked = useRef<NodeInfo>(null);
  // A row that was picked here is in view already.
  useEffect(() => {
    if (selected === picked.current) return;
    matrix.current?.querySelector("[aria-current]")?.scrollIntoView({ block: "center" });
  }, [selected]);
  const weighed = graph.nodes.some(({ macs }) => macs > 0) ? "MACs" : "nodes";
  const rows = withInner(graph.nodes).filter(
    ({ id, name, op }) =>
      `${name} ${op}`.toLowerCase().includes(text.trim().toLowerCase()) &&
      (!only || targets.some(({ nodes }) => isRefusal(nodes[id]))),
  );

  function describe(node: NodeInfo) {
    const holder = outermost(graph, node);
    return holder === node ? node.op : `${node.op}, inside ${holder.op}`;
  }

  const columns: Column<NodeInfo>[] = [
    {
      title: "Node",
      kind: "name",
      cell: (node) => (
        <>
          <Pick name={node.name} onPick={() => select((picked.current = node))} />
          <small>{describe(node)}</small>
        </>
      ),
    },
    ...targets.map(({ target, hardware, nodes }): Column<NodeInfo> => ({
      title: `${target} · ${hardware}`,
      kind: "wrap",
      cell: ({ id }) => nodes[id] && <Cell support={nodes[id]} />,
    })),
  ];
  const aside = (
    <>
      <Check checked={only !== null} onChange={(checked) => setOnly(checked ? "refusals" : null)}>
        Only what some target refuses
      </Check>
      <SearchField label="Find a node" value={text} onChange={({ target }) => setText(target.value)} />
    </>
  );
  return (
    <>
      <Figures>
        {targets.map(({ target, accelerated_share }) => (
          <Figure
            key={target}
            label={target}
            basis="counted"
            value={percent(accelerated_share)}
            detail={`of ${weighed} on its vector or accelerator kernels`}
          />
        ))}
      </Figures>
      <p className="muted">
        The rest runs as plain loops on the target's scalar unit, or on its host. A model can be wholly off
        the CPU and still have none of these kernels.
      </p>
      <Notes notes={faults.map(({ target, error }) => `${target}: ${error}`)} />
      <Card title="Each node on each target" aside={aside} flush>
        <div ref={matrix} className="matrix">
          <Table
            label="Support"
            columns={columns}
            rows={rows}
            rowKey={({ id }) => id}
            isSelected={(node) => node === selected}
          />
        </div>
        {rows.length === 0 && <p className="empty">No node matches.</p>}
      </Card>
    </>
  );
}

function Cell({ support }: { support: NodeSupport }) {
  const [word, hue] = STATES[support.status];
  const reason = shortenQuoted(support.reason, use(ShortNames));
  return (
    <>
      <Swatch hue={hue}>{word}</Swatch>
      <small>{isRefusal(support) ? reason : support.kernel}</small>
      {!isRefusal(support) && support.kind === null && reason && <small>{reason}</small>}
    </>
  );
}
