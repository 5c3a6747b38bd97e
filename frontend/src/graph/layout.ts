import type { ELK, ElkNode } from "elkjs/lib/elk-api";
import { sum } from "../ui/format";
import type { Diagram, Link } from "./diagram";

export const BOX = { width: 204, height: 46 };
export const LAYER_GAP = 38;
// ELK's time grows faster than the graph, and it adds a vertex wherever a link passes a layer. The second
// bounds the links' summed length, in places.
const MOST_VERTICES = 250;
const MOST_LINK_LENGTH = 2500;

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

export interface Route extends Link {
  points: Point[];
}

/** It is centred on x = 0, and starts at y = 0. */
export interface Layout {
  diagram: Diagram;
  /** The top left corner of each vertex. */
  corners: Point[];
  routes: Route[];
  left: number;
  right: number;
  bottom: number;
}

export const suitsElk = ({ vertices, links }: Diagram) =>
  vertices.length <= MOST_VERTICES && sum(links.map(({ from, to }) => to - from)) <= MOST_LINK_LENGTH;

export async function layOut(diagram: Diagram, elk: ELK): Promise<Layout> {
  const { vertices, links } = diagram;
  const graph: ElkNode = {
    id: "graph",
    layoutOptions: ELK_OPTIONS,
    children: vertices.map((_, place) => ({ id: `${place}`, ...BOX })),
    edges: links.map(({ from, to }) => ({ id: `${from}>${to}`, sources: [`${from}`], targets: [`${to}`] })),
  };
  const placed: ElkNode = await elk.layout(graph);
  const right = placed.width! / 2;
  const move = ({ x = 0, y = 0 }: Partial<Point>): Point => ({ x: x - right, y });
  const routes = placed.edges!.map(({ sections }, index) => {
    const { startPoint, bendPoints = [], endPoint } = sections![0]!;
    return { ...links[index]!, points: [startPoint, ...bendPoints, endPoint].map(move) };
  });
  return {
    diagram,
    corners: placed.children!.map(move),
    routes,
    left: -right,
    right,
    bottom: placed.height!,
  };
}
