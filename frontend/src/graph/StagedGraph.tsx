import { useQuery } from "@tanstack/react-query";
import type { GraphInfo, NodeInfo } from "../api/generated";
import { graphsQuery } from "../api/queries";
import { useChangeAddress, useParameter } from "../ui/address";
import type { Fact } from "../ui/Facts";
import { Failure } from "../ui/Messages";
import { Segments } from "../ui/Segments";
import type { Colouring } from "./colouring";
import { GraphView } from "./GraphView";
import { Weights } from "./Weights";

interface StagedGraphProps {
  modelId: string;
  /** The graph after optimisation, and what is known of it. */
  graph: GraphInfo;
  title: string;
  colourings?: Colouring[];
  factsOf?: (node: NodeInfo) => Fact[];
}

/** A graph, with a switch to the model as it was imported. The selection holds across both. */
export function StagedGraph({ modelId, graph, title, ...known }: StagedGraphProps) {
  const [stage] = useParameter("stage");
  const change = useChangeAddress();
  const { data, error } = useQuery({ ...graphsQuery(modelId), enabled: stage === "imported" });
  const imported = stage === "imported" ? data?.imported.graph : undefined;
  const shown = imported ?? graph;
  const stages = [
    { key: "imported", title: "As imported" },
    { key: "final", title },
  ];

  return (
    <>
      {error && stage === "imported" && (
        <Failure title="Could not load the imported graph" message={error.message} />
      )}
      <GraphView
        graph={shown}
        {...(imported ? {} : known)}
        histogramOf={(index) => (
          <Weights
            modelId={modelId}
            stage={imported ? "imported" : "optimised"}
            index={index}
            tensor={shown.tensors[index]!}
          />
        )}
      >
        <Segments
          label="Stage"
          choices={stages}
          chosen={imported ? "imported" : "final"}
          onChoose={(key) => change({ stage: key === "imported" ? key : null, fold: null })}
        />
      </GraphView>
    </>
  );
}
