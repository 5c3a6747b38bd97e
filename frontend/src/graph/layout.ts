import type { ELK, ElkExtendedEdge, ElkNode } from "elkjs/lib/elk-api";
import type { Diagram } from "./diagram";
import { type Section, toSections } from "./sections";

export const BOX = { width: 204, height: 46 };
const LAYER_GAP = 38;
const SECTION_GAP = 16;
// Links that pass whole sections run down the right side, in this many lanes.
const LANES = 24;
const LANE_GAP = 8;

const ELK_OPTIONS = {
  "elk.algorithm": "layered",
  "elk.direction": "DOWN",
  "elk.padding": "[top=0,left=0,bottom=0,right=0]",
  "elk.separateConnectedComponents": "false",
  "elk.spacing.nodeNode": "28",
  "elk.spacing.edgeNode": "20",
  "elk.layered.spacing.nodeNodeBetweenLayers": String(LAYER_GAP),
  "elk.layered.spacing.edgeNodeBetweenLayers": "24",
  "elk.layered.mergeEdges": "true",
  "elk.layered.thoroughness": "3",
  "elk.layered.nodePlacement.bk.fixedAlignment": "BALANCED",
};

export interface Point {
  x: number;
  y: number;
}

export interface Route {
  /** The vertex whose tensor flows along the route. */
  from: number;
  /** The vertex at the arrowhead. A route that only carries a tensor between sections has none. */
  to?: number;
  points: Point[];
}

export interface Layout {
  diagram: Diagram;
  /** The top left corner of each vertex that has been placed. */
  corners: Point[];
  routes: Route[];
  left: number;
  right: number;
  bottom: number;
  complete: boolean;
}

interface Edge extends ElkExtendedEdge {
  from: number;
  to?: number;
}

/** A section as ELK takes it. A tensor that crosses the border ends at a stub on the top or bottom edge. */
function toElk({ start, end, links, exits }: Section): ElkNode {
  const stub = (id: string, layer: string): ElkNode => ({
    id,
    width: 0,
    height: 0,
    layoutOptions: { "elk.layered.layering.layerConstraint": layer },
  });
  const entries = new Set(links.map((link) => link.from).filter((from) => from < start));
  const edges: Edge[] = [
    ...links.map(({ from, to }) => ({
      id: `${from}>${to}`,
      sources: [`${from}`],
      targets: [`${to}`],
      from,
      to,
    })),
    ...[...exits].map((from) => ({ id: `${from}>`, sources: [`${from}`], targets: [`exit ${from}`], from })),
  ];
  const children = [
    ...Array.from({ length: end - start }, (_, offset) => ({ id: `${start + offset}`, ...BOX })),
    ...[...entries].map((from) => stub(`${from}`, "FIRST_SEPARATE")),
    ...[...exits].map((from) => stub(`exit ${from}`, "LAST_SEPARATE")),
  ];
  return { id: "section", layoutOptions: ELK_OPTIONS, children, edges };
}

/** Joins a tensor's exit from one section to its entry into a later one. */
function bridge(from: number, exit: Point, entry: Point, right: number): Route {
  const below = exit.y + SECTION_GAP / 2;
  const above = entry.y - SECTION_GAP / 2;
  const lane = right + LANE_GAP * (2 + (from % LANES));
  const detour = [
    { x: lane, y: below },
    { x: lane, y: above },
  ];
  const adjacent = above - below < SECTION_GAP;
  return {
    from,
    points: [exit, { x: exit.x, y: below }, ...(adjacent ? [] : detour), { x: entry.x, y: above }, entry],
  };
}

/** Lays a diagram out a section at a time, and yields all that is placed so far after each. */
export async function* layOut(diagram: Diagram, elk: ELK): AsyncGenerator<Layout> {
  const corners: Point[] = [];
  const routes: Route[] = [];
  const exits = new Map<number, Point>();
  let [left, right, top] = [0, 0, 0];

  for (const section of toSections(diagram)) {
    const placed = await elk.layout(toElk(section));
    const children = new Map(placed.children!.map((child) => [child.id, child]));
    const halfWidth = placed.width! / 2;
    const move = ({ x = 0, y = 0 }: Partial<Point>): Point => ({ x: x - halfWidth, y: y + top });
    left = Math.min(left, -halfWidth);
    right = Math.max(right, halfWidth);

    for (let vertex = section.start; vertex < section.end; vertex++) {
      corners.push(move(children.get(`${vertex}`)!));
    }
    for (const { from, to, sections } of placed.edges as Edge[]) {
      const { startPoint, bendPoints = [], endPoint } = sections![0]!;
      routes.push({ from, to, points: [startPoint, ...bendPoints, endPoint].map(move) });
    }
    for (const from of new Set(section.links.map((link) => link.from))) {
      if (from < section.start)
        routes.push(bridge(from, exits.get(from)!, move(children.get(`${from}`)!), right));
    }
    for (const from of section.exits) exits.set(from, move(children.get(`exit ${from}`)!));

    const bottom = top + placed.height!;
    const complete = section.end === diagram.vertices.length;
    yield { diagram, corners: [...corners], routes: [...routes], left, right, bottom, complete };
    top = bottom + SECTION_GAP;
  }
}
