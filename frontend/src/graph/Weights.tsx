import { useQuery } from "@tanstack/react-query";
import type { GraphView, Histogram, TensorInfo } from "../api/generated";
import { graphsQuery } from "../api/queries";
import { Spread } from "./Tensor";

const alike = (a: TensorInfo, b: TensorInfo) =>
  a.name === b.name && a.dtype === b.dtype && String(a.shape) === String(b.shape);

/** Names may repeat, so the tensor's own index goes first. In a build's graph, the indices differ. */
function find({ graph, histograms }: GraphView, index: number, tensor: TensorInfo): Histogram | undefined {
  const candidates = histograms.filter((histogram) => alike(graph.tensors[histogram.tensor]!, tensor));
  return (
    candidates.find((each) => each.tensor === index) ?? (candidates.length === 1 ? candidates[0] : undefined)
  );
}

interface WeightsProps {
  modelId: string;
  stage: "imported" | "optimised";
  index: number;
  tensor: TensorInfo;
}

/** The histogram of a constant, if the model has that same constant. */
export function Weights({ modelId, stage, index, tensor }: WeightsProps) {
  const view = useQuery(graphsQuery(modelId, "compiled")).data?.[stage];
  const histogram = view && find(view, index, tensor);
  return histogram && <Spread histogram={histogram} />;
}
