// The one selected node. It lives in the address by name, so that it means the same in every graph of a model.

import { useCallback } from "react";
import { useSearchParams } from "react-router";
import type { GraphInfo, NodeInfo, Report } from "../api/generated";
import { type Changes, useChangeAddress } from "./address";
import { outermost, withInner } from "./nodes";

// `at` tells apart nodes that share a name, and `step` the steps that share a node.
const NOTHING = { node: null, at: null, step: null };

export const selecting = (node: NodeInfo | undefined): Changes =>
  node ? { ...NOTHING, node: node.name, at: String(node.id) } : NOTHING;

/** The node that has a name, or else the one that it was folded into. */
export function findNode(graph: Pick<GraphInfo, "nodes">, name: string | null, at: string | null = null) {
  if (name === null) return undefined;
  const nodes = withInner(graph.nodes);
  // A layout change may bear the name of the layer that it serves.
  const named = nodes.filter((node) => node.name === name).sort((a, b) => b.macs - a.macs);
  return (
    named.find((node) => String(node.id) === at) ??
    named[0] ??
    nodes.find((node) => node.sources.includes(name))
  );
}

/** The query string that carries the selection to another view. */
export function useSelectionSearch(): string {
  const [params] = useSearchParams();
  const kept = new URLSearchParams([...params].filter(([name]) => name in NOTHING));
  return kept.size > 0 ? `?${kept}` : "";
}

export function useSelectedNode(graph: Pick<GraphInfo, "nodes">) {
  const [params] = useSearchParams();
  const change = useChangeAddress();
  const select = useCallback((node: NodeInfo | undefined) => change(selecting(node)), [change]);
  return [findNode(graph, params.get("node"), params.get("at")), select] as const;
}

/** The selection as a step of a build's schedule. */
export function useSelectedStep({ graph, steps }: Report) {
  const [params] = useSearchParams();
  const [node] = useSelectedNode(graph);
  const change = useChangeAddress();
  const select = useCallback(
    (index: number) => {
      const first = graph.nodes.find(({ id }) => id === steps[index]?.nodes[0]);
      change({ ...selecting(first), step: String(index) });
    },
    [change, graph, steps],
  );

  const stated = Number(params.get("step") ?? NaN);
  const holds = (nodes: number[]) => (node ? nodes.includes(outermost(graph, node).id) : nodes.length === 0);
  if (steps[stated] && holds(steps[stated].nodes)) return [stated, select] as const;
  const found = node ? steps.findIndex((step) => holds(step.nodes)) : -1;
  return [found < 0 ? undefined : found, select] as const;
}
