import { useMemo, useState } from "react";
import type { NodeInfo } from "../api/generated";
import { Basis } from "../ui/Basis";
import { type Fact, Facts } from "../ui/Facts";
import { exact, plural } from "../ui/format";
import { withInner } from "../ui/nodes";
import { operatorHue } from "../ui/operators";
import { Swatch } from "../ui/Swatch";
import { Name } from "../ui/Table";
import { BY_MACS, type Colouring, hottest } from "./colouring";
import type { Graph, Vertex } from "./diagram";

const FIRST_LISTED = 50;
const MOST_RANKED = 6;

const keys = (...names: string[]) => names.map((name) => <kbd key={name}>{name}</kbd>);

const CONTROLS: Fact[] = [
  ["Pan", "Drag or scroll"],
  ["Zoom", <>Ctrl and scroll, {keys("+", "−")}</>],
  ["Fit", keys("0")],
  ["Step", keys("↑", "↓", "Home", "End")],
  ["Fold a block", <>Double-click, {keys("Enter")}</>],
];

interface NodeListProps {
  label: string;
  nodes: NodeInfo[];
  selected?: NodeInfo;
  noteOf?: (node: NodeInfo) => string;
  onPick: (node: NodeInfo) => void;
}

export function NodeList({ label, nodes, selected, noteOf = (node) => node.op, onPick }: NodeListProps) {
  const [limit, setLimit] = useState(FIRST_LISTED);
  return (
    <ul className="node-list" aria-label={label}>
      {nodes.slice(0, limit).map((node) => (
        <li key={node.id}>
          <button aria-current={node === selected || undefined} onClick={() => onPick(node)}>
            <Swatch hue={operatorHue(node.op)}>{""}</Swatch>
            <Name>{node.name}</Name>
            <small>{noteOf(node)}</small>
          </button>
        </li>
      ))}
      {nodes.length > limit && (
        <li>
          <button className="muted" onClick={() => setLimit(2 * limit)}>
            Show more of the other {exact(nodes.length - limit)}
          </button>
        </li>
      )}
    </ul>
  );
}

export function Found({ nodes, ...list }: Omit<NodeListProps, "label">) {
  return (
    <div className="found">
      <p className="muted" role="status">
        {nodes.length > 0
          ? `${plural(nodes.length, "node")} found. Enter goes to the next.`
          : "No node matches."}
      </p>
      <NodeList label="Found" nodes={nodes} {...list} />
    </div>
  );
}

interface GraphSummaryProps {
  graph: Graph;
  colouring: Colouring;
  onPick: (node: NodeInfo) => void;
}

/** Fills the side panel while nothing is selected: the nodes that rank highest, and the controls. */
export function GraphSummary({ graph, colouring, onPick }: GraphSummaryProps) {
  const [heat, ranked] = useMemo(() => {
    const by = "amountOf" in colouring ? colouring : BY_MACS;
    const amounts = graph.nodes.map((node) => ({ node, amount: by.amountOf([node]) ?? 0 }));
    const highest = amounts.filter(({ amount }) => amount > 0).sort((a, b) => b.amount - a.amount);
    return [by, highest.slice(0, MOST_RANKED).map(({ node }) => node)];
  }, [graph, colouring]);
  return (
    <>
      <h2>{plural(withInner(graph.nodes).length, "node")}</h2>
      <p className="muted">Select a node to see its attributes, shapes, scales and weights.</p>
      {ranked.length > 0 && (
        <>
          <h3>
            {heat.title}: the highest <Basis of={heat.basis} />
          </h3>
          <NodeList
            label="Highest"
            nodes={ranked}
            noteOf={(node) => heat.show(heat.amountOf([node])!)}
            onPick={onPick}
          />
        </>
      )}
      <Controls />
    </>
  );
}

export function Controls() {
  return (
    <>
      <h3>Controls</h3>
      <Facts facts={CONTROLS} />
    </>
  );
}

export function Legend({ colouring, vertices }: { colouring: Colouring; vertices: Vertex[] }) {
  const highest = useMemo(
    () => ("hueOf" in colouring ? 0 : hottest(vertices, colouring)),
    [colouring, vertices],
  );
  if ("hueOf" in colouring && colouring.legend.length === 0) return null;
  return (
    <div className="legend floating" role="group" aria-label="Legend">
      {"hueOf" in colouring ? (
        colouring.legend.map(([text, hue]) => (
          <Swatch key={text} hue={hue}>
            {text}
          </Swatch>
        ))
      ) : (
        <>
          <div>{colouring.meaning}</div> <i className="ramp" />{" "}
          {highest > 0 ? colouring.show(highest) : "none"}
          <Basis of={colouring.basis} />
        </>
      )}
    </div>
  );
}
