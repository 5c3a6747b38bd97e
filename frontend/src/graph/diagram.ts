import type { GraphInfo, NodeInfo, TensorInfo } from "../api/generated";
import { plural, shape } from "../ui/format";
import type { Block } from "./blocks";

/** A box of the diagram: a node, a folded block, or one of the graph's inputs and outputs. */
export interface Vertex {
  /** Names the box in a link: a node's id, or `input-0`, `output-0`, `block-0`. */
  key: string;
  kind: "input" | "output" | "node" | "block";
  title: string;
  subtitle: string;
  /** What the box yields; for an output, what it takes. */
  tensor: TensorInfo;
  nodes: NodeInfo[];
  /** The block that the box stands for, or lies in. */
  block?: number;
}

/** An arrow between two vertices, by their places in the diagram. Always `from < to`. */
export interface Link {
  from: number;
  to: number;
}

export interface Diagram {
  graph: GraphInfo;
  vertices: Vertex[];
  links: Link[];
  /** The blocks that are open. They start and end at places in the diagram. */
  frames: (Block & { block: number })[];
}

/** The boxes and arrows of a graph, in execution order. Constants are shown with their nodes' details. */
export function toDiagram(graph: GraphInfo, blocks: Block[], folded: Set<number>): Diagram {
  const diagram: Diagram = { graph, vertices: [], links: [], frames: [] };
  const { vertices, links, frames } = diagram;
  const producers = new Map<number, number>();

  function add(vertex: Vertex, inputs: number[], outputs: number[]) {
    const to = vertices.push(vertex) - 1;
    for (const from of new Set(inputs.map((input) => producers.get(input)))) {
      if (from !== undefined) links.push({ from, to });
    }
    for (const output of outputs) producers.set(output, to);
  }

  function port(kind: "input" | "output", index: number, place: number): Vertex {
    const tensor = graph.tensors[index]!;
    const subtitle = `${shape(tensor.shape)} ${tensor.dtype}`;
    return { key: `${kind}-${place}`, kind, title: tensor.name, subtitle, tensor, nodes: [] };
  }

  function addNodes(start: number, end: number, block?: number) {
    for (const node of graph.nodes.slice(start, end)) {
      const text = { key: String(node.id), title: node.op, subtitle: node.name };
      const tensor = graph.tensors[node.output]!;
      add({ ...text, kind: "node", tensor, nodes: [node], block }, node.inputs, [node.output]);
    }
  }

  function addFolded({ title, start, end }: Block, block: number) {
    const nodes = graph.nodes.slice(start, end);
    const text = { key: `block-${block}`, title, subtitle: plural(nodes.length, "node") };
    const outputs = nodes.map((node) => node.output);
    const tensor = graph.tensors[outputs.at(-1)!]!;
    const inputs = nodes.flatMap((node) => node.inputs);
    add({ ...text, kind: "block", tensor, nodes, block }, inputs, outputs);
  }

  graph.inputs.forEach((tensor, place) => add(port("input", tensor, place), [], [tensor]));
  blocks.forEach((block, index) => {
    addNodes(blocks[index - 1]?.end ?? 0, block.start);
    if (folded.has(index)) return addFolded(block, index);
    const start = vertices.length;
    addNodes(block.start, block.end, index);
    frames.push({ title: block.title, start, end: vertices.length, block: index });
  });
  addNodes(blocks.at(-1)?.end ?? 0, graph.nodes.length);
  graph.outputs.forEach((tensor, place) => add(port("output", tensor, place), [tensor], []));
  return diagram;
}
