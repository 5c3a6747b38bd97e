// A model's file, in the form in which graphs are drawn, and its links to the compiled nodes.

import type { FileNode, ModelFile, NodeInfo } from "../api/generated";
import type { Graph } from "./diagram";

/** Its id is its place among all the file's nodes. */
export interface StatedNode extends NodeInfo {
  stated: FileNode;
  /** The index of its graph. */
  graph: number;
}

export interface DrawnFile {
  graphs: Graph[];
  nodes: StatedNode[];
  refused: Set<NodeInfo>;
}

const NONE: never[] = [];
const NO_ATTRIBUTES = {};
const known = new WeakMap<ModelFile, DrawnFile>();

export function drawnFile(file: ModelFile): DrawnFile {
  if (known.has(file)) return known.get(file)!;
  const nodes: StatedNode[] = [];
  const graphs = file.graphs.map((own, graph): Graph => {
    const first = nodes.length;
    for (const stated of own.nodes) {
      const { op, name, inputs, outputs } = stated;
      nodes.push({
        id: nodes.length,
        op,
        name,
        inputs,
        output: outputs[0] ?? -1,
        further_outputs: outputs.length > 1 ? outputs.slice(1) : NONE,
        attributes: stated.attributes ?? NO_ATTRIBUTES,
        sources: NONE,
        regions: NONE,
        macs: 0,
        stated,
        graph,
      });
    }
    return { ...own, nodes: nodes.slice(first) };
  });
  const drawn = { graphs, nodes, refused: new Set(nodes.filter(({ stated }) => stated.refusal)) };
  known.set(file, drawn);
  return drawn;
}

/** Whether a compiled node's source is this node, lies inside it, or is this node in a call of its function. */
export const isSourceOf = ({ name, stated, graph }: StatedNode, source: string) =>
  source === name ||
  Boolean(stated.scope && source.startsWith(stated.scope)) ||
  (graph > 0 && source.endsWith(`/${name}`));

/** The node that the address names. It may have the name of a compiled node from inside a call. */
export function addressedNode({ nodes }: DrawnFile, name: string | null, at: string | null) {
  if (name === null) return undefined;
  const numbered = nodes[Number(at ?? NaN)];
  if (numbered?.name === name) return numbered;
  return nodes.find((node) => node.name === name) ?? nodes.find((node) => isSourceOf(node, name));
}
