import type { NodeInfo } from "../api/generated";
import { type Fact, Facts } from "../ui/Facts";
import { label, sum } from "../ui/format";
import { tensorType } from "../ui/tensors";
import type { Vertex } from "./diagram";
import { macsFact } from "./NodeDetails";
import { NodeList } from "./Panels";
import { Tensor } from "./Tensor";

interface VertexDetailsProps {
  vertex: Vertex;
  /** Whether its nodes' MACs are known. */
  counted: boolean;
  onPick: (node: NodeInfo) => void;
  onToggle: (block: number) => void;
}

/** Of a box that is no single node: a port, or a folded block. */
export function VertexDetails({ vertex, counted, onPick, onToggle }: VertexDetailsProps) {
  const { kind, nodes, tensor, title, subtitle, block } = vertex;
  if (kind !== "block") {
    return (
      <>
        <h2>{label(kind)}</h2>
        {tensor && <Tensor tensor={tensor} />}
      </>
    );
  }
  const output: Fact = ["Output", (tensor && tensorType(tensor)) || "not stated"];
  return (
    <>
      <div className="row node-name">
        <h2>{title}</h2>
        <button className="small push-right" onClick={() => onToggle(block!)}>
          Open
        </button>
      </div>
      <Facts facts={counted ? [macsFact(sum(nodes.map((node) => node.macs))), output] : [output]} />
      <h3>{subtitle}</h3>
      <NodeList label="Nodes of the block" nodes={nodes} onPick={onPick} />
    </>
  );
}
