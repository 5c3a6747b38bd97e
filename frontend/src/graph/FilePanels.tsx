import { CircleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { ModelFile, NodeInfo } from "../api/generated";
import { formatName } from "../models/formats";
import { Basis } from "../ui/Basis";
import { type Fact, Facts } from "../ui/Facts";
import { bytes, exact, plural } from "../ui/format";
import { Pick } from "../ui/Table";
import type { Graph } from "./diagram";
import type { DrawnFile, StatedNode } from "./file";
import { NodeTitle, Operands } from "./NodeDetails";
import { Controls, NodeList } from "./Panels";

interface FileSummaryProps {
  file: ModelFile;
  drawn: DrawnFile;
  /** Of the graph in view. */
  index: number;
  imported: boolean;
  onPick: (node: NodeInfo) => void;
}

/** Fills the side panel while nothing is selected. */
export function FileSummary({ file, drawn, index, imported, onPick }: FileSummaryProps) {
  const refused = [...drawn.refused];
  const callers = drawn.nodes.filter(({ stated }) => stated.calls?.some(({ graph }) => graph === index));
  const facts: Fact[] = [
    ["Format", formatName(file.format)],
    [
      "Parameters",
      <>
        {exact(file.parameters)} <Basis of="counted" />
      </>,
    ],
    ["Weights", bytes(file.weights_bytes)],
    ...Object.entries(file.properties),
  ];
  return (
    <>
      <h2>{plural(drawn.graphs[index]!.nodes.length, "node")}</h2>
      <p className="muted">As the file states them. Select one to see its attributes, shapes and weights.</p>
      {!imported && refused.length === 0 && (
        <p className="file-note">
          The model is not imported, but no node was refused. The overview says why.
        </p>
      )}
      {file.notes.map((note) => (
        <p key={note} className="file-note">
          {note}
        </p>
      ))}
      {refused.length > 0 && (
        <>
          <h3>{plural(refused.length, "refused node")}</h3>
          {imported && <p className="muted">The chosen outputs do not need them.</p>}
          <NodeList label="Refused" nodes={refused} onPick={onPick} />
        </>
      )}
      {callers.length > 0 && (
        <>
          <h3>Called by</h3>
          <NodeList label="Called by" nodes={callers} onPick={onPick} />
        </>
      )}
      <h3>The file</h3>
      <Facts facts={facts} />
      <h3>Operators</h3>
      <Facts facts={Object.entries(file.operators).map(([op, count]) => [op, exact(count)])} />
      <Controls />
    </>
  );
}

interface FileNodeDetailsProps {
  file: ModelFile;
  graph: Graph;
  node: StatedNode;
  onOpen: (graph: number) => void;
  children?: ReactNode;
}

export function FileNodeDetails({ file, graph, node, onOpen, children }: FileNodeDetailsProps) {
  const { refusal, doc, calls, roles } = node.stated;
  return (
    <>
      <NodeTitle node={node} />
      {refusal && (
        <div className="callout failure refusal">
          <CircleAlert aria-hidden />
          <p>
            <strong>Refused.</strong> {refusal}
          </p>
        </div>
      )}
      {calls && (
        <Facts
          facts={calls.map(({ role, graph }) => [
            role,
            <Pick name={file.graphs[graph]!.name} onPick={() => onOpen(graph)} />,
          ])}
        />
      )}
      {!refusal && children}
      <Operands graph={graph} node={node} roles={roles} />
      {doc && (
        <>
          <h3>Description</h3>
          <p className="tensor-name verbatim">{doc}</p>
        </>
      )}
    </>
  );
}
