import { ChevronsDownUp, ChevronsUpDown } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import type { NodeInfo } from "../api/generated";
import { useChoice } from "../ui/address";
import { SearchField, SelectField } from "../ui/Fields";
import { exact } from "../ui/format";
import { Failure, Loading, Spinner } from "../ui/Messages";
import { ShortNames, shortNamesOf } from "../ui/shortNames";
import { useTheme } from "../ui/theme";
import { BY_MACS, BY_OPERATOR, byWeights, type Colouring, paint } from "./colouring";
import { type Graph, shownBy } from "./diagram";
import { GraphCanvas } from "./GraphCanvas";
import { type Knowledge, NodeDetails } from "./NodeDetails";
import { Found, GraphSummary, Legend } from "./Panels";
import { framesOf, type Scene } from "./scene";
import { search } from "./search";
import { useDiagram } from "./useDiagram";
import { useLayout } from "./useLayout";
import { VertexDetails } from "./VertexDetails";

const NONE: Colouring[] = [];

type OnPick = (node: NodeInfo) => void;

/** What the view of a model's file has in place of a compiled graph's parts. */
export interface FileParts {
  /** All of the file's, which a search looks through. */
  graphs: Graph[];
  refused: Set<NodeInfo>;
  summary: (onPick: OnPick) => ReactNode;
  details: (node: NodeInfo) => ReactNode;
}

interface GraphViewProps extends Knowledge {
  graph: Graph;
  file?: FileParts;
  /** Beside those that any graph has. Keep it the same list between renders. */
  colourings?: Colouring[];
  /** Puts the details over the graph, and only while something is selected. */
  compact?: boolean;
  /** More controls for the toolbar. */
  children?: ReactNode;
}

export function GraphView({
  graph,
  file,
  colourings = NONE,
  compact,
  children,
  ...knowledge
}: GraphViewProps) {
  const { diagram, blocks, folded, placeIn, select, reveal, toggle, toggleAll } = useDiagram(graph);
  const { layout, error } = useLayout(diagram);
  const theme = useTheme();
  const { graphs, refused } = file ?? {};
  const shorten = shortNamesOf(graph);
  // A file states no MACs.
  const offered = useMemo(
    () => [BY_OPERATOR, ...(graphs ? [] : [BY_MACS]), byWeights(graph), ...colourings],
    [graph, graphs, colourings],
  );
  const [colouring, chooseColouring] = useChoice("colour", offered);
  const [query, setQuery] = useState("");
  const matches = useMemo(() => search(graphs ?? [graph], query), [graph, graphs, query]);

  // While another diagram is laid out, the canvas still shows the last one.
  const shown = layout?.diagram ?? diagram;
  const place = placeIn(shown);
  const paints = useMemo(() => paint(shown.vertices, colouring, refused), [shown, colouring, refused]);
  const frames = useMemo(() => (layout ? framesOf(shown, layout) : []), [shown, layout]);
  const found = useMemo(() => {
    const wanted = new Set(matches);
    const hit = (index: number) => shownBy(shown.vertices[index]!).some((node) => wanted.has(node));
    return matches && new Set([...shown.vertices.keys()].filter(hit));
  }, [shown, matches]);
  const scene = useMemo((): Scene | undefined => {
    const selected = place < 0 ? undefined : place;
    return layout && { diagram: shown, layout, frames, paints, theme, shorten, selected, found };
  }, [shown, layout, frames, paints, theme, shorten, place, found]);

  const vertex = diagram.vertices[placeIn(diagram)];
  const busy = shown !== diagram;

  function revealNextMatch() {
    const next = matches?.[(matches.indexOf(vertex?.nodes[0] as NodeInfo) + 1) % matches.length];
    if (next) reveal(next);
  }

  function details() {
    const node = vertex?.kind === "node" && vertex.nodes[0];
    if (node)
      return file?.details(node) ?? <NodeDetails graph={graph} node={node} onPick={reveal} {...knowledge} />;
    if (vertex) return <VertexDetails vertex={vertex} counted={!file} onPick={reveal} onToggle={toggle} />;
    if (matches) return null;
    return file?.summary(reveal) ?? <GraphSummary graph={graph} colouring={colouring} onPick={reveal} />;
  }

  if (error) return <Failure title="The graph could not be laid out" message={error} />;
  return (
    <div className={compact ? "card graph compact" : "card graph"}>
      <div className="toolbar">
        <SearchField
          label="Find a node"
          value={query}
          onChange={({ target }) => setQuery(target.value)}
          onKeyDown={({ key }) => key === "Enter" && revealNextMatch()}
        />
        <SelectField
          inline
          label="Colour by"
          value={colouring.key}
          choices={offered.map(({ key, title }) => [key, title])}
          onChange={chooseColouring}
        />
        {blocks.length > 0 && (
          <button className="small" onClick={toggleAll}>
            {folded.size > 0 ? <ChevronsUpDown aria-hidden /> : <ChevronsDownUp aria-hidden />}
            {folded.size > 0 ? "Open blocks" : "Fold blocks"}
          </button>
        )}
        <div className="row push-right">{children}</div>
      </div>
      <div className="graph-stage">
        {scene ? (
          <GraphCanvas
            scene={scene}
            busy={busy}
            onSelect={(index) => select(shown.vertices[index ?? -1])}
            onToggle={toggle}
          />
        ) : (
          <Loading />
        )}
        <div className="graph-foot">
          {layout && busy && (
            <div className="row muted loading" role="status">
              <Spinner /> Placing {exact(diagram.vertices.length)} boxes
            </div>
          )}
          <Legend colouring={colouring} vertices={shown.vertices} />
        </div>
      </div>
      {(vertex || matches || !compact) && (
        <aside className="graph-details" aria-label="Details" tabIndex={0}>
          <ShortNames value={shorten}>
            {matches && <Found nodes={matches} selected={vertex?.nodes[0]} onPick={reveal} />}
            <div aria-live="polite">{details()}</div>
          </ShortNames>
        </aside>
      )}
    </div>
  );
}
