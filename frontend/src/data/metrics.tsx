import type { MetricScore } from "../api/generated";
import { SelectField } from "../ui/Fields";
import { percent } from "../ui/format";

const METRICS: [string, string][] = [
  ["", "What suits the data"],
  ["top-1", "Top-1 accuracy"],
  ["top-3", "Top-3 accuracy"],
  ["top-5", "Top-5 accuracy"],
  ["f1", "F1"],
  ["auc", "AUC, for anomaly scores"],
  ["mae", "Mean absolute error"],
  ["rmse", "Root mean squared error"],
  ["map", "mAP at IoU 0.5 to 0.95"],
  ["map50", "mAP at IoU 0.5"],
  ["miou", "Mean IoU"],
  ["cosine", "Cosine to the float model"],
  ["agreement", "Agreement with the float model"],
  ["relative-error", "Error relative to the float model"],
];

/** A cosine is near 1 for all but broken builds, so it needs more digits than a percentage has. */
export function showScore({ metric, value, is_share }: MetricScore) {
  return is_share && metric !== "cosine" ? percent(value) : value.toPrecision(4);
}

interface MetricFieldProps {
  label?: string;
  value: string;
  onChange: (metric: string) => void;
}

export function MetricField({ label = "Metric", value, onChange }: MetricFieldProps) {
  return <SelectField label={label} choices={METRICS} value={value} onChange={onChange} />;
}
