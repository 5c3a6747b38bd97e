import type { PackedMatrix } from "../api/generated";
import { useBuild } from "../builds/context";
import { NotFound } from "../shell/Lost";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { type Fact, Facts } from "../ui/Facts";
import { Figure, Figures } from "../ui/Figures";
import { bytes, decibels, percent, plural } from "../ui/format";
import { findNode, useSelectedNode } from "../ui/selection";
import { type Column, Pick, Table } from "../ui/Table";

type Row = PackedMatrix & { rank: number };

const columnsOf = (select: (name: string) => void): Column<Row>[] => [
  { title: "Rank", kind: "number", cell: (row) => row.rank, sortBy: (row) => row.rank },
  { title: "Layer", kind: "name", cell: (row) => <Pick name={row.name} onPick={() => select(row.name)} /> },
  { title: "Weights", cell: (row) => row.shape.join(" × ") + (row.tied ? ", tied" : "") },
  { title: "Encoding", cell: (row) => row.encoding },
  { title: "Size", kind: "number", cell: (row) => bytes(row.bytes), sortBy: (row) => row.bytes },
  {
    title: "Signal to noise",
    kind: "number",
    cell: (row) => decibels(row.snr_db),
    sortBy: (row) => row.snr_db ?? Number.MAX_VALUE,
  },
];

export function BuildPacking() {
  const { packing, graph } = useBuild().report;
  const [selected, select] = useSelectedNode(graph);
  if (!packing) return <NotFound />;
  const { basis, matrices, outputs, divergence, inputs, runs, judged_runs } = packing;
  const facts: Fact[] = [
    ...outputs.map(({ name, snr_db }): Fact => [`Signal to noise of ${name}`, decibels(snr_db)]),
    ["Rounded for", `${plural(runs, "run")} on ${inputs}`],
    ["Compared on", plural(judged_runs, "run")],
  ];
  return (
    <>
      <Figures>
        <Figure
          label={`Packed as ${packing.weights}`}
          basis={basis}
          value={bytes(packing.packed_bytes)}
          detail={`from ${bytes(packing.float_bytes)} in float`}
        />
        {divergence !== null && (
          <Figure
            label="More perplexity"
            basis="estimated"
            value={percent(Math.expm1(divergence))}
            detail={`from a divergence of ${divergence.toFixed(3)} nats`}
          />
        )}
      </Figures>
      <Card
        title="Weights by error"
        aside={
          <>
            The noisiest first: fewer decibels mean more error. <Basis of={basis} />
          </>
        }
        flush
      >
        <Table
          label="Weights by error"
          columns={columnsOf((name) => select(findNode(graph, name)))}
          isSelected={(row) => row.name === selected?.name}
          rows={matrices.map((matrix, index) => ({ ...matrix, rank: index + 1 }))}
          rowKey={(row) => row.rank}
          firstRows={10}
        />
      </Card>
      <Card title="Outputs and method">
        <Facts facts={facts} />
      </Card>
    </>
  );
}
