// An If or a While holds regions, whose nodes are not in the graph's own list.

import type { GraphInfo, NodeInfo } from "../api/generated";

// A graph that was stored by an earlier release has neither field.
export const regionsOf = (node: NodeInfo) => (node as Partial<NodeInfo>).regions ?? [];
export const outputsOf = (node: NodeInfo) => [
  node.output,
  ...((node as Partial<NodeInfo>).further_outputs ?? []),
];

const innerNodes = (node: NodeInfo) => regionsOf(node).flatMap((region) => region.nodes);

/** The nodes, each followed by all that is inside it. */
export const withInner = (nodes: NodeInfo[]): NodeInfo[] =>
  nodes.some((node) => regionsOf(node).length > 0)
    ? nodes.flatMap((node) => [node, ...withInner(innerNodes(node))])
    : nodes;

/** The graph's own node that is, or holds, this one. Steps and partitions name only those. */
export const outermost = (graph: GraphInfo, node: NodeInfo) =>
  graph.nodes[node.id] ?? graph.nodes.find((each) => withInner([each]).includes(node))!;

/** Each node that has no region, with its MACs over all its runs. Only the costlier branch of an If counts. */
export function totalMacs(nodes: NodeInfo[], runs = 1): [NodeInfo, number][] {
  return nodes.flatMap((node): [NodeInfo, number][] => {
    const totals = regionsOf(node).map((region) => totalMacs(region.nodes, runs * region.runs));
    const all = runs * node.macs;
    return totals.find((each) => each.reduce((sum, [, macs]) => sum + macs, 0) === all) ?? [[node, all]];
  });
}
