import { useQuery } from "@tanstack/react-query";
import type { GraphInfo, NodeInfo } from "../api/generated";
import { graphsQuery, modelQuery } from "../api/queries";
import { type Changes, useChangeAddress, useChoice } from "../ui/address";
import type { Fact } from "../ui/Facts";
import { Loaded } from "../ui/Loaded";
import { withInner } from "../ui/nodes";
import { Segments } from "../ui/Segments";
import { selecting } from "../ui/selection";
import type { Colouring } from "./colouring";
import { isSourceOf, type StatedNode } from "./file";
import { FileGraph } from "./FileGraph";
import { GraphView } from "./GraphView";
import { NodeList } from "./Panels";
import { Weights } from "./Weights";

interface StagedGraphProps {
  modelId: string;
  /** A build's graph, which takes the place of the model's optimised one, and what is known of it. */
  built?: GraphInfo;
  colourings?: Colouring[];
  factsOf?: (node: NodeInfo) => Fact[];
  /** The model's compiled graphs are now those of other shapes than the build's. */
  otherShapes?: boolean;
}

/** A model's graph in its file, as imported, and at the end. The selection holds across all three. */
export function StagedGraph({ modelId, built, otherShapes, ...known }: StagedGraphProps) {
  const change = useChangeAddress();
  const file = { key: "file", title: "In the file" };
  const final = { key: "final", title: built ? "As compiled" : "Optimised" };
  const stages = [file, ...(otherShapes ? [] : [{ key: "imported", title: "As imported" }]), final];
  const first = built ? final : file;
  const [{ key }] = useChoice("stage", [first, ...stages]);
  const compiled = useQuery({ ...graphsQuery(modelId, "compiled"), enabled: key === "imported" });
  const model = useQuery({ ...modelQuery(modelId), enabled: key === "final" && !built });

  const go = (stage: string, selection: Changes = {}) =>
    change({ stage: stage === first.key ? null : stage, fold: null, graph: null, ...selection });
  const segments = <Segments label="Stage" choices={stages} chosen={key} onChoose={(stage) => go(stage)} />;

  function view(graph: GraphInfo | undefined, stage: "imported" | "optimised") {
    if (!graph) return null;
    const weights = (index: number) => (
      <Weights modelId={modelId} stage={stage} index={index} tensor={graph.tensors[index]!} />
    );
    return (
      <GraphView
        graph={graph}
        {...(stage === "imported" ? {} : known)}
        histogramOf={otherShapes ? undefined : weights}
        onSource={(name) => go("file", { ...selecting(undefined), node: name })}
      >
        {segments}
      </GraphView>
    );
  }

  if (key === "file") {
    const onPick = (node: NodeInfo) => go("final", selecting(node));
    const compiledOf = (node: StatedNode) => <Becomes {...{ modelId, built, node, onPick }} />;
    return (
      <FileGraph modelId={modelId} compiledOf={compiledOf}>
        {segments}
      </FileGraph>
    );
  }
  if (key === "imported") {
    return (
      <Loaded query={compiled} what="imported graph">
        {({ imported }) => view(imported?.graph, "imported")}
      </Loaded>
    );
  }
  if (built) return view(built, "optimised");
  return (
    <Loaded query={model} what="optimised graph">
      {({ report }) => view(report?.graph, "optimised")}
    </Loaded>
  );
}

interface BecomesProps extends Pick<StagedGraphProps, "modelId" | "built"> {
  node: StatedNode;
  onPick: (node: NodeInfo) => void;
}

/** The compiled nodes that stand for a node of the file. */
function Becomes({ modelId, built, node, onPick }: BecomesProps) {
  const { data, error } = useQuery({ ...modelQuery(modelId), enabled: !built });
  const graph = built ?? data?.report?.graph;
  const nodes =
    graph && withInner(graph.nodes).filter(({ sources }) => sources.some((each) => isSourceOf(node, each)));
  return (
    <>
      <h3>Becomes</h3>
      {!nodes && <p className="muted">{error?.message ?? "Loading…"}</p>}
      {nodes?.length === 0 && (
        <p className="muted">No node of its own: it is folded away, or no output needs it.</p>
      )}
      {nodes && nodes.length > 0 && <NodeList label="Becomes" nodes={nodes} onPick={onPick} />}
    </>
  );
}
