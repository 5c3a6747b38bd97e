import type { NodeInfo } from "../api/generated";
import type { BasisName } from "../ui/Basis";
import { bytes, count, most, sum } from "../ui/format";
import { withInner } from "../ui/nodes";
import { operatorHue } from "../ui/operators";
import { tensorBytes } from "../ui/tensors";
import type { Hue } from "../ui/theme";
import type { Graph, Vertex } from "./diagram";

interface Named {
  key: string;
  title: string;
}

/** Gives each node a colour that names something, such as its device. */
export interface Categories extends Named {
  hueOf: (node: NodeInfo) => Hue;
  wordOf?: (node: NodeInfo) => string;
  legend: [text: string, hue: Hue][];
}

/** Tints each node by a figure. It takes all of a box's nodes, since only it knows how figures add up. */
export interface Heat extends Named {
  basis: BasisName;
  meaning: string;
  amountOf: (nodes: NodeInfo[]) => number | undefined;
  show: (amount: number) => string;
}

export type Colouring = Categories | Heat;

/** How one box looks. `strength` runs from 0 to 1. */
export interface Paint {
  colour: Hue | "heat" | "danger" | "border-strong";
  strength: number;
  note: string;
}

const PLAIN: Paint = { colour: "border-strong", strength: 0, note: "" };
const REFUSED: Paint = { colour: "danger", strength: 0.4, note: "refused" };

export const BY_OPERATOR: Categories = {
  key: "operator",
  title: "Operator",
  hueOf: (node) => operatorHue(node.op),
  legend: [],
};

export const BY_MACS: Heat = {
  key: "macs",
  title: "MACs",
  basis: "counted",
  meaning: "Multiply-accumulates",
  amountOf: (nodes) => sum(nodes.map((node) => node.macs)) || undefined,
  show: count,
};

export function byWeights(graph: Graph): Heat {
  const weights = (nodes: NodeInfo[]) =>
    [...new Set(withInner(nodes).flatMap((node) => node.inputs))]
      .map((index) => graph.tensors[index]!)
      .filter((tensor) => tensor.constant);
  return {
    key: "weights",
    title: "Weights",
    basis: "counted",
    meaning: "Constants that a node reads",
    amountOf: (nodes) => sum(weights(nodes).map(tensorBytes)) || undefined,
    show: bytes,
  };
}

export const hottest = (vertices: Vertex[], heat: Heat) =>
  most(vertices.map(({ nodes }) => (nodes.length > 0 && heat.amountOf(nodes)) || 0));

/** A refused node is marked, whatever the colouring. */
export const paint = (vertices: Vertex[], colouring: Colouring, refused?: Set<NodeInfo>): Paint[] =>
  coloured(vertices, colouring).map((own, place) =>
    refused?.size && vertices[place]!.nodes.some((node) => refused.has(node)) ? REFUSED : own,
  );

function coloured(vertices: Vertex[], colouring: Colouring): Paint[] {
  if ("hueOf" in colouring) {
    return vertices.map(({ nodes }) => {
      if (nodes.length === 0) return PLAIN;
      const busiest = nodes.reduce((best, node) => (node.macs > best.macs ? node : best));
      const note = colouring.wordOf ? [...new Set(nodes.map(colouring.wordOf))].join(", ") : "";
      return { colour: colouring.hueOf(busiest), strength: colouring.wordOf ? 0.3 : 0.1, note };
    });
  }
  const highest = hottest(vertices, colouring) || 1;
  return vertices.map(({ nodes }) => {
    const amount = nodes.length > 0 ? colouring.amountOf(nodes) : undefined;
    if (amount === undefined) return PLAIN;
    return { colour: "heat", strength: amount / highest, note: colouring.show(amount) };
  });
}
