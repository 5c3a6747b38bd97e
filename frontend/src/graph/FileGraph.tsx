import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect } from "react";
import { useSearchParams } from "react-router";
import type { ModelFile, NodeInfo } from "../api/generated";
import { graphsQuery } from "../api/queries";
import { useChangeAddress } from "../ui/address";
import { SelectField } from "../ui/Fields";
import { Loaded } from "../ui/Loaded";
import { selecting } from "../ui/selection";
import { addressedNode, drawnFile, type StatedNode } from "./file";
import { FileNodeDetails, FileSummary } from "./FilePanels";
import { GraphView } from "./GraphView";

interface FileGraphProps {
  modelId: string;
  /** What a node has become. A model whose import failed has no such thing. */
  compiledOf?: (node: StatedNode) => ReactNode;
  /** More controls for the toolbar. */
  children?: ReactNode;
}

/** The graph as the model's file states it. Subgraphs and functions show one at a time. */
export function FileGraph({ modelId, ...rest }: FileGraphProps) {
  const query = useQuery(graphsQuery(modelId, "file"));
  return (
    <>
      {query.error && !query.data && <div className="row">{rest.children}</div>}
      <Loaded query={query} what="file's graph">
        {({ file }) => file && <Drawn file={file} {...rest} />}
      </Loaded>
    </>
  );
}

function Drawn({ file, compiledOf, children }: Omit<FileGraphProps, "modelId"> & { file: ModelFile }) {
  const [params] = useSearchParams();
  const change = useChangeAddress();
  const drawn = drawnFile(file);
  const { graphs, refused } = drawn;
  const node = addressedNode(drawn, params.get("node"), params.get("at"));
  const stated = Number(params.get("graph"));
  const index = node?.graph ?? (graphs[stated] ? stated : 0);
  const graph = graphs[index]!;

  // The address follows a selection that came from another graph, so that clearing it stays in this one.
  const isStale = node && (node.graph !== stated || node.name !== params.get("node"));
  useEffect(() => {
    if (isStale) change({ ...selecting(node), graph: node.graph ? String(node.graph) : null });
  }, [isStale, node, change]);

  const open = (chosen: number) =>
    change({ ...selecting(undefined), graph: chosen ? String(chosen) : null, fold: null });
  const summary = (onPick: (node: NodeInfo) => void) => (
    <FileSummary file={file} drawn={drawn} index={index} imported={Boolean(compiledOf)} onPick={onPick} />
  );
  const details = ({ id }: NodeInfo) => (
    <FileNodeDetails file={file} graph={graph} node={drawn.nodes[id]!} onOpen={open}>
      {compiledOf?.(drawn.nodes[id]!)}
    </FileNodeDetails>
  );

  return (
    <GraphView graph={graph} file={{ graphs, refused, summary, details }}>
      {graphs.length > 1 && (
        <SelectField
          inline
          label="Subgraph"
          value={String(index)}
          choices={file.graphs.map(({ name }, at) => [String(at), name])}
          onChange={(chosen) => open(Number(chosen))}
        />
      )}
      {children}
    </GraphView>
  );
}
