import { useMemo } from "react";
import { useSearchParams } from "react-router";
import type { NodeInfo } from "../api/generated";
import { type Changes, useChangeAddress } from "../ui/address";
import { selecting, useSelectedNode } from "../ui/selection";
import { findBlocks, parseFolded, printFolded } from "./blocks";
import { type Diagram, type Graph, shownBy, toDiagram, type Vertex } from "./diagram";

// Outlives the view, so that coming back to a tab does not lay its graph out again.
const unfolded = new WeakMap<Graph, Diagram>();

function selectingVertex(vertex: Vertex | undefined): Changes {
  const changes = selecting(vertex?.nodes[0]);
  return vertex && vertex.nodes.length === 0 ? { ...changes, at: vertex.key } : changes;
}

/** A graph as the address has it: which blocks are folded, and what is selected. */
export function useDiagram(graph: Graph) {
  const [params] = useSearchParams();
  const change = useChangeAddress();
  const [node] = useSelectedNode(graph);
  const foldedText = params.get("fold");
  const blocks = useMemo(() => findBlocks(graph), [graph]);
  const folded = useMemo(() => parseFolded(foldedText, blocks.length), [foldedText, blocks]);
  const diagram = useMemo(() => {
    if (folded.size > 0) return toDiagram(graph, blocks, folded);
    if (!unfolded.has(graph)) unfolded.set(graph, toDiagram(graph, blocks, folded));
    return unfolded.get(graph)!;
  }, [graph, blocks, folded]);

  const folding = (indices: number[]): Changes => ({ fold: printFolded(new Set(indices), blocks.length) });
  const without = (block: number | undefined) => [...folded].filter((index) => index !== block);

  return {
    diagram,
    blocks,
    folded,
    /** The place of the selection in a diagram, or -1. */
    placeIn: ({ vertices }: Diagram) =>
      vertices.findIndex((vertex) =>
        node ? shownBy(vertex).includes(node) : vertex.nodes.length === 0 && vertex.key === params.get("at"),
      ),
    select: (vertex: Vertex | undefined) => change(selectingVertex(vertex)),
    /** Selects a node, and opens the block that hides it. */
    reveal: (target: NodeInfo) => {
      // A node of another of the file's graphs has no box here.
      const vertex = diagram.vertices.find((each) => shownBy(each).includes(target));
      change({ ...selecting(target), ...folding(vertex ? without(vertex.block) : []) });
    },
    toggle: (block: number) => change(folding(folded.has(block) ? without(block) : [...folded, block])),
    toggleAll: () => change(folding(folded.size > 0 ? [] : [...blocks.keys()])),
  };
}
