import { useQuery } from "@tanstack/react-query";
import { Link } from "react-router";
import type { ModelReport } from "../api/generated";
import { comparisonsQuery } from "../api/queries";
import { ComparisonTable, FirstComparison } from "../compare/ModelCompare";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { Figure, Figures } from "../ui/Figures";
import { bytes, count, exact, plural } from "../ui/format";
import { Notes } from "../ui/Messages";
import { totalMacs, withInner } from "../ui/nodes";
import { Operator } from "../ui/Swatch";
import { Ports } from "../ui/Ports";
import { Share } from "../ui/Share";
import { type Column, Table } from "../ui/Table";
import { useModel } from "./context";
import { Conversions } from "./Conversions";

export function ModelOverview() {
  const { model, report } = useModel();
  const { macs, parameters, weights_bytes, operators, graph } = report;
  // Importing folds batch norms and adds missing biases, so the two counts often differ.
  const inFile = model.summary?.file_parameters ?? parameters;
  return (
    <>
      <Figures>
        <Figure label="MACs" basis="counted" value={count(macs)} detail={`${exact(macs)} per inference`} />
        <Figure
          label="Parameters"
          basis="counted"
          value={count(parameters)}
          detail={
            inFile === parameters
              ? plural(parameters, "value")
              : `${exact(parameters)} optimised, ${exact(inFile)} in the file`
          }
        />
        <Figure
          label="Weights"
          basis="counted"
          value={bytes(weights_bytes)}
          detail={plural(weights_bytes, "byte")}
        />
        <Figure
          label="Nodes"
          basis="counted"
          value={exact(withInner(graph.nodes).length)}
          detail={plural(Object.keys(operators).length, "operator type")}
        />
      </Figures>
      <Notes notes={report.notes} />
      <LatestComparison modelId={model.id} />
      <div className="columns ragged">
        <div className="stack">
          <Card title="Inputs and outputs" flush>
            <Ports inputs={report.inputs} outputs={report.outputs} />
          </Card>
          <Conversions model={model} />
        </div>
        <Card
          title="Operators"
          aside={
            <>
              <span className="muted">Once optimised.</span>
              <Link to="graph">See the file's own</Link>
              <Basis of="counted" />
            </>
          }
          flush
        >
          <Operators report={report} />
        </Card>
      </div>
    </>
  );
}

function LatestComparison({ modelId }: { modelId: string }) {
  const comparisons = useQuery(comparisonsQuery(modelId)).data?.items;
  if (!comparisons) return null;
  const latest = comparisons.find(({ current }) => current);
  if (!latest) return <FirstComparison />;
  return (
    <Card title="Latest builds" aside={<Link to="compare">Set a budget and see the plot</Link>} flush>
      <ComparisonTable rows={latest.rows} />
    </Card>
  );
}

function Operators({ report }: { report: ModelReport }) {
  const macs = new Map<string, number>();
  for (const [{ op }, total] of totalMacs(report.graph.nodes)) macs.set(op, (macs.get(op) ?? 0) + total);
  const rows = Object.entries(report.operators).map(([op, nodes]) => ({
    op,
    nodes,
    macs: macs.get(op) ?? 0,
  }));
  const columns: Column<(typeof rows)[number]>[] = [
    { title: "Operator", kind: "name", cell: (row) => <Operator op={row.op} /> },
    { title: "Nodes", kind: "number", cell: (row) => exact(row.nodes), sortBy: (row) => row.nodes },
    {
      title: "Share of MACs",
      kind: "number",
      cell: (row) => <Share part={row.macs} whole={report.macs} />,
      sortBy: (row) => row.macs,
    },
  ];
  const initialOrder = { title: "Share of MACs", descending: true };
  return (
    <Table
      label="Operators"
      columns={columns}
      rows={rows}
      rowKey={(row) => row.op}
      initialOrder={initialOrder}
    />
  );
}
