import type { FileTensor, GraphInfo, NodeInfo } from "../api/generated";
import { plural } from "../ui/format";
import { outputsOf, regionsOf, withInner } from "../ui/nodes";
import { tensorType } from "../ui/tensors";
import type { Block } from "./blocks";

/** What can be drawn: a compiled graph, or one of a model's file, whose tensors may lack a shape. */
export interface Graph extends Omit<GraphInfo, "tensors"> {
  tensors: FileTensor[];
}

/** A box of the diagram: a node, a folded block, one of the graph's ports, or the end of an If or a While. */
export interface Vertex {
  /** Names the box in a link: a node's id, or `input-0`, `output-0`, `block-0`, `end-0`. */
  key: string;
  kind: "input" | "output" | "node" | "block" | "result";
  title: string;
  subtitle: string;
  /** What the box yields; for an output, what it takes. A node of a file may yield nothing. */
  tensor: FileTensor | undefined;
  nodes: NodeInfo[];
  /** The block that the box stands for, or lies in. */
  block?: number;
}

/** The nodes for which a box stands. Those inside a region have their own, unless its block is folded. */
export const shownBy = ({ kind, nodes }: Vertex) => (kind === "block" ? withInner(nodes) : nodes);

/** An arrow between two vertices, by their places in the diagram. Always `from < to`. */
export interface Link {
  from: number;
  to: number;
}

export interface Diagram {
  graph: Graph;
  vertices: Vertex[];
  links: Link[];
  /** The open blocks, and the regions, which are no blocks. They start and end at places in the diagram. */
  frames: (Block & { block?: number })[];
}

/** The boxes and arrows of a graph, in execution order. Constants are shown with their nodes' details. */
export function toDiagram(graph: Graph, blocks: Block[], folded: Set<number>): Diagram {
  const diagram: Diagram = { graph, vertices: [], links: [], frames: [] };
  const { vertices, links, frames } = diagram;
  const producers = new Map<number, number | undefined>();

  function link(vertex: Vertex, sources: Set<number | undefined>, outputs: number[]) {
    const to = vertices.push(vertex) - 1;
    for (const from of sources) {
      if (from !== undefined) links.push({ from, to });
    }
    for (const output of outputs) producers.set(output, to);
  }

  const add = (vertex: Vertex, inputs: number[], outputs: number[]) =>
    link(vertex, new Set(inputs.map((input) => producers.get(input))), outputs);

  function port(kind: "input" | "output", index: number, place: number): Vertex {
    const tensor = graph.tensors[index]!;
    const subtitle = tensorType(tensor);
    return { key: `${kind}-${place}`, kind, title: tensor.name, subtitle, tensor, nodes: [] };
  }

  /** The regions of an If or a While lie between its own box and one that gathers their results. */
  function addNode(node: NodeInfo, block?: number) {
    const regions = regionsOf(node);
    const [key, title, subtitle, tensor] = [String(node.id), node.op, node.name, graph.tensors[node.output]];
    add({ key, kind: "node", title, subtitle, tensor, nodes: [node], block }, node.inputs, outputsOf(node));
    if (regions.length === 0) return;

    // A region may read the very tensors that its node does.
    const head = vertices.length - 1;
    const results = regions.flatMap(({ role, nodes, inputs, outputs }) => {
      const [start, outside] = [vertices.length, inputs.map((input) => producers.get(input))];
      for (const input of inputs) producers.set(input, head);
      for (const inner of nodes) addNode(inner, block);
      if (nodes.length > 0) frames.push({ title: role, start, end: vertices.length });
      const made = outputs.map((output) => producers.get(output) ?? head);
      inputs.forEach((input, place) => producers.set(input, outside[place]));
      return made;
    });
    const end = { key: `end-${node.id}`, title: `End of ${node.op}`, subtitle: node.name };
    link({ ...end, kind: "result", tensor, nodes: [], block }, new Set(results), outputsOf(node));
  }

  function addNodes(start: number, end: number, block?: number) {
    for (const node of graph.nodes.slice(start, end)) addNode(node, block);
  }

  function addFolded({ title, start, end }: Block, block: number) {
    const nodes = graph.nodes.slice(start, end);
    const text = { key: `block-${block}`, title, subtitle: plural(nodes.length, "node") };
    const outputs = nodes.flatMap(outputsOf);
    const tensor = graph.tensors[nodes.at(-1)!.output];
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
