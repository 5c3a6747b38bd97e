import type { Report } from "../api/generated";
import type { Hue } from "./theme";

const FAMILIES: [RegExp, Hue][] = [
  [/groupconv|depthwise/i, "sky"],
  [/conv/i, "blue"],
  [/matmul|dense|gemm|fully_conn|^linear$|lstm|gru|^while|^loop$|^scan$|^if$/i, "violet"],
  [/pool|reduce|mean|resize/i, "green"],
  [
    /constant|shape|squeeze|flatten|split|transpose|concat|slice|pad|gather|copy|cast|quanti|broadcast|tile|launch|transfers|partition/i,
    "slate",
  ],
  [/softmax|norm/i, "rose"],
];

/** A fused step, such as "Conv + Add", goes by its first operator. */
export function leadingOperator({ steps, graph }: Report, step: number): string {
  const { nodes, op } = steps[step]!;
  return graph.nodes[nodes[0] ?? -1]?.op ?? op;
}

/** One colour per family of operators, the same in every view. Element-wise arithmetic is the rest. */
export function operatorHue(op: string): Hue {
  return FAMILIES.find(([pattern]) => pattern.test(op))?.[1] ?? "amber";
}
