import { useQuery } from "@tanstack/react-query";
import type { GraphView, Histogram, TensorInfo } from "../api/generated";
import { graphsQuery } from "../api/queries";
import { digits, most, percent, sum } from "../ui/format";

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
  const graphs = useQuery(graphsQuery(modelId)).data;
  const histogram = graphs && find(graphs[stage], index, tensor);
  if (!histogram) return null;
  const { counts, low, high, mean, deviation, zeros } = histogram;
  if (low === high) return <div>All values are {digits(low)}.</div>;
  const tallest = most(counts);
  return (
    <figure className="histogram">
      <svg
        viewBox={`0 0 ${counts.length} 1`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Histogram of values from ${digits(low)} to ${digits(high)}`}
      >
        {counts.map((count, bin) => {
          const height = count && Math.max(0.02, count / tallest);
          return <rect key={bin} x={bin + 0.08} y={1 - height} width={0.84} height={height} />;
        })}
      </svg>
      <figcaption>
        <span>{digits(low)}</span>
        <span>
          {digits(mean)} ± {digits(deviation)}
          {zeros > 0 && `, ${percent(zeros / sum(counts))} zeros`}
        </span>
        <span>{digits(high)}</span>
      </figcaption>
    </figure>
  );
}
