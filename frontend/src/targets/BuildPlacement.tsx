import type { Alternative, Cut, NodePlacement, PlacementReport } from "../api/generated";
import { useBuild } from "../builds/context";
import { NotFound } from "../shell/Lost";
import { Basis } from "../ui/Basis";
import { Card } from "../ui/Card";
import { Figure, Figures } from "../ui/Figures";
import { bytes, duration, exact, percent, plural, sum } from "../ui/format";
import { useSelectedNode } from "../ui/selection";
import { Operator, Swatch } from "../ui/Swatch";
import { type Column, Name, Pick, Table } from "../ui/Table";
import { deviceHue } from "./devices";
import { NnapiModel } from "./NnapiModel";

const timeColumn = <Row,>({ basis }: PlacementReport, title: string, of: (row: Row) => number | null) =>
  ({
    title,
    kind: "number",
    badge: <Basis of={basis} />,
    cell: (row) => (of(row) === null ? <span className="muted">–</span> : duration(of(row)!)),
    sortBy: (row) => of(row) ?? -1,
  }) satisfies Column<Row>;

export function BuildPlacement() {
  const { placement, nnapi } = useBuild().report;
  if (!placement) return <NotFound />;
  const { basis, device, offloads, cuts } = placement;
  return (
    <>
      <Figures>
        <Figure
          label="Offloaded"
          basis="counted"
          value={percent(placement.offloaded_share)}
          detail={`of the MACs, in ${plural(offloads.length, "partition")}`}
        />
        <Figure
          label="Time"
          basis={basis}
          value={duration(placement.estimated_ms)}
          detail={`on the ${device} and the host`}
        />
        <Figure
          label="Speed-up"
          basis={basis}
          value={`${placement.speed_up.toFixed(2)}×`}
          detail={`the host alone takes ${duration(placement.host_only_ms)}`}
        />
        <Figure
          label="Crossing"
          basis="counted"
          value={bytes(sum(cuts.map((cut) => cut.bytes)))}
          detail={`in ${plural(cuts.length, "tensor")}`}
        />
      </Figures>
      <div className="columns">
        <Alternatives placement={placement} />
        {cuts.length > 0 && <Cuts placement={placement} />}
      </div>
      <Nodes placement={placement} />
      {nnapi && <NnapiModel nnapi={nnapi} />}
    </>
  );
}

function Nodes({ placement }: { placement: PlacementReport }) {
  const { graph } = useBuild().report;
  const [selected, select] = useSelectedNode(graph);
  const columns: Column<NodePlacement>[] = [
    {
      title: "Node",
      kind: "name",
      cell: (row) => (
        <>
          <Pick name={row.name} onPick={() => select(graph.nodes[row.node])} />
          {row.kind !== "offloaded" && <small className="reason">{row.reason}</small>}
        </>
      ),
    },
    { title: "Operator", cell: (row) => <Operator op={row.op} /> },
    {
      title: "Runs on",
      cell: (row) => <Swatch hue={deviceHue(row.device)}>{row.device}</Swatch>,
      sortBy: (row) => Number(row.device === "cpu"),
    },
    timeColumn(placement, "On the host", (row) => row.host_ms),
    timeColumn(placement, `On the ${placement.device}`, (row) => row.device_ms),
  ];
  return (
    <Card title="Where each node runs, and why" flush>
      <Table
        label="Placement"
        columns={columns}
        rows={placement.nodes}
        rowKey={(row) => row.node}
        isSelected={(row) => row.node === selected?.id}
      />
    </Card>
  );
}

function Alternatives({ placement }: { placement: PlacementReport }) {
  const columns: Column<Alternative>[] = [
    {
      title: "Partitioner",
      cell: ({ partitioner }) => (
        <>
          {partitioner} {partitioner === placement.partitioner && <span className="tag">this build</span>}
        </>
      ),
    },
    { title: "Parts", kind: "number", cell: (row) => exact(row.partitions) },
    { title: "Offloaded", kind: "number", cell: (row) => percent(row.offloaded_share) },
    timeColumn(placement, "Time", (row) => row.estimated_ms),
  ];
  return (
    <Card title="Other ways to cut it" flush>
      <Table
        label="Partitioners"
        columns={columns}
        rows={placement.alternatives}
        rowKey={(row) => row.partitioner}
      />
    </Card>
  );
}

function Cuts({ placement }: { placement: PlacementReport }) {
  const columns: Column<Cut>[] = [
    { title: "Tensor", kind: "name", cell: (cut) => <Name>{cut.name}</Name> },
    { title: "Goes", cell: (cut) => cut.direction },
    { title: "Size", kind: "number", cell: (cut) => bytes(cut.bytes), sortBy: (cut) => cut.bytes },
    timeColumn(placement, "Time", (cut) => cut.transfer_ms + cut.layout_ms),
  ];
  return (
    <Card title="What crosses" flush>
      <Table
        label="Cuts"
        firstRows={5}
        initialOrder={{ title: "Size", descending: true }}
        columns={columns}
        rows={placement.cuts}
        rowKey={(cut) => placement.cuts.indexOf(cut)}
      />
    </Card>
  );
}
