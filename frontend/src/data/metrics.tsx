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

/** A cosine is near 1 for all but broken builds, so it shows three digits of its distance from 1. */
export function cosine(value: number) {
  const distance = Math.max(Math.min(1 - value, Math.abs(value)), 1e-7);
  return value.toFixed(Math.max(2 - Math.floor(Math.log10(distance)), 4)).replace(/(\.\d{4}\d*?)0+$/, "$1");
}

export function showScore({ metric, value, is_share }: MetricScore) {
  if (metric === "cosine") return cosine(value);
  return is_share ? percent(value) : value.toPrecision(4);
}

interface MetricFieldProps {
  label?: string;
  value: string;
  onChange: (metric: string) => void;
}

export function MetricField({ label = "Metric", value, onChange }: MetricFieldProps) {
  return <SelectField label={label} choices={METRICS} value={value} onChange={onChange} />;
}
