import { Fragment, type ReactNode } from "react";
import type { NodeInfo } from "../api/generated";
import { Basis } from "../ui/Basis";
import { type Fact, Facts } from "../ui/Facts";
import { exact } from "../ui/format";
import { outputsOf, regionsOf } from "../ui/nodes";
import { Operator } from "../ui/Swatch";
import { Pick } from "../ui/Table";
import type { Graph } from "./diagram";
import { NodeList } from "./Panels";
import { Tensor } from "./Tensor";

/** What the page knows of a compiled graph beyond the graph itself. */
export interface Knowledge {
  /** Such as a node's kernel. */
  factsOf?: (node: NodeInfo) => Fact[];
  /** The spread of a constant's values, by its index. */
  histogramOf?: (tensor: number) => ReactNode;
  /** Shows a node of the model's file, by its name. */
  onSource?: (name: string) => void;
}

interface NodeDetailsProps extends Knowledge {
  graph: Graph;
  node: NodeInfo;
  onPick: (node: NodeInfo) => void;
}

export const macsFact = (macs: number): Fact => [
  "MACs",
  <>
    {exact(macs)} <Basis of="counted" />
  </>,
];

export function NodeTitle({ node }: { node: NodeInfo }) {
  return (
    <>
      <h2>
        <Operator op={node.op} />
      </h2>
      <p className="tensor-name node-name">{node.name}</p>
    </>
  );
}

interface OperandsProps {
  graph: Graph;
  node: NodeInfo;
  roles?: string[] | null;
  histogramOf?: Knowledge["histogramOf"];
}

/** A node's attributes, inputs and outputs. */
export function Operands({ graph, node, roles, histogramOf }: OperandsProps) {
  const attributes = Object.entries(node.attributes);
  const outputs = outputsOf(node).filter((index) => index >= 0);
  return (
    <>
      {attributes.length > 0 && (
        <>
          <h3>Attributes</h3>
          <Facts facts={attributes} />
        </>
      )}
      {node.inputs.length > 0 && <h3>Inputs</h3>}
      {node.inputs.map((index, place) => (
        <Tensor key={place} tensor={graph.tensors[index]!} role={roles?.[place]}>
          {graph.tensors[index]!.constant && histogramOf?.(index)}
        </Tensor>
      ))}
      {outputs.length > 0 && <h3>{outputs.length > 1 ? "Outputs" : "Output"}</h3>}
      {outputs.map((index) => (
        <Tensor key={index} tensor={graph.tensors[index]!} />
      ))}
    </>
  );
}

/** Of a node of a compiled graph. */
export function NodeDetails({ graph, node, factsOf, histogramOf, onSource, onPick }: NodeDetailsProps) {
  return (
    <>
      <NodeTitle node={node} />
      <Facts facts={[macsFact(node.macs), ...(factsOf?.(node) ?? [])]} />
      {onSource && node.sources.length > 0 && (
        <>
          <h3>Stands for, in the file</h3>
          <ul className="source-list" aria-label="Stands for">
            {node.sources.map((source) => (
              <li key={source}>
                <Pick name={source} onPick={() => onSource(source)} />
              </li>
            ))}
          </ul>
        </>
      )}
      <Operands graph={graph} node={node} histogramOf={histogramOf} />
      {regionsOf(node).map(({ role, nodes }) => (
        <Fragment key={role}>
          <h3>Inside, {role}</h3>
          <NodeList label={`Inside, ${role}`} nodes={nodes} onPick={onPick} />
        </Fragment>
      ))}
    </>
  );
}
