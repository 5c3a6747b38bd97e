import { StagedGraph } from "../graph/StagedGraph";
import { useModel } from "./context";

export function ModelGraph() {
  const { model, report } = useModel();
  return <StagedGraph modelId={model.id} graph={report.graph} title="Optimised" />;
}
