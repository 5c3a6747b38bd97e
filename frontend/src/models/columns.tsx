import type { ModelItem } from "../api/generated";
import { Basis } from "../ui/Basis";
import { bytes, count, day } from "../ui/format";
import { JobStatus } from "../ui/Jobs";
import type { Column } from "../ui/Table";

export const MODEL_KINDS =
  "ONNX, TFLite, NNEF or NNL: a file, a model with its weights files, a folder or a zip.";

/** What every list of models shows between a model's name and its actions. */
export const MODEL_COLUMNS: Column<ModelItem>[] = [
  {
    title: "Status",
    cell: (model) => <JobStatus job={model} text={model.status === "succeeded" ? "Ready" : undefined} />,
  },
  {
    title: "MACs",
    kind: "number",
    badge: <Basis of="counted" />,
    cell: ({ summary }) => summary && count(summary.macs),
  },
  {
    title: "Weights",
    kind: "number",
    badge: <Basis of="counted" />,
    cell: ({ summary }) => summary && bytes(summary.weights_bytes),
  },
  { title: "Added", cell: (model) => <span className="muted">{day(model.created_at)}</span> },
];
