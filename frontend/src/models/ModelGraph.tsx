import { useOutletContext } from "react-router";
import type { ModelItem } from "../api/generated";
import { FileGraph } from "../graph/FileGraph";
import { StagedGraph } from "../graph/StagedGraph";

export function ModelGraph() {
  const { id, status } = useOutletContext<ModelItem>();
  return status === "succeeded" ? <StagedGraph modelId={id} /> : <FileGraph modelId={id} />;
}
