import type { NodeInfo } from "../api/generated";
import { outputsOf, withInner } from "../ui/nodes";
import type { Graph } from "./diagram";

const indexed = new WeakMap<Graph, [NodeInfo, string][]>();

/** So that BatchNorm finds batch_norm, and Conv2D finds CONV_2D. */
const plain = (text: string) => text.toLowerCase().replaceAll("_", "");

/** A node goes by its name and operator, and by the names of its results, its weights and the inputs that it reads. */
function index(graph: Graph): [NodeInfo, string][] {
  const { nodes, tensors } = graph;
  const ports = new Set(graph.inputs);
  return withInner(nodes).map((node) => {
    const own = [...outputsOf(node), ...node.inputs.filter((at) => tensors[at]!.constant || ports.has(at))];
    return [
      node,
      plain([node.name, node.op, ...node.sources, ...own.map((at) => tensors[at]?.name)].join(" ")),
    ];
  });
}

/** The nodes that have every word of the query, or nothing if it has no word. */
export function search(graphs: Graph[], query: string): NodeInfo[] | undefined {
  const words = plain(query).split(/\s+/).filter(Boolean);
  if (words.length === 0) return undefined;
  return graphs.flatMap((graph) => {
    if (!indexed.has(graph)) indexed.set(graph, index(graph));
    return indexed
      .get(graph)!
      .filter(([, text]) => words.every((word) => text.includes(word)))
      .map(([node]) => node);
  });
}
