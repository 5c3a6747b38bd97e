import type { ZoomTransform } from "d3-zoom";
import type { NodeInfo } from "../api/generated";
import { shape } from "../ui/format";
import type { Theme } from "../ui/theme";
import type { Graph } from "./diagram";
import { BOX, type Layout, type Point, type Route } from "./layout";
import { drawPatches } from "./patches";
import { type Frame, type Scene, TAB } from "./scene";

// Below this zoom text cannot be read, and a box is drawn as a patch of colour.
const READABLE_ZOOM = 0.35;
// More links than this in view are a grey smear, and slow to draw.
const MOST_ROUTES = 2500;
const TEXT_INSET = 14;
const LONGEST_LABEL = 48;
// The strongest tint under which a box's text can still be read.
const MOST_TINT = 0.55;
const DIMMED = 0.45;

type Context = CanvasRenderingContext2D;

/** Sizes a canvas for the screen's density, which also clears it, and gives a context in CSS pixels. */
export function freshContext(canvas: HTMLCanvasElement, width: number, height: number): Context {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d")!;
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** Draws the part of a scene that a canvas of the given size, in CSS pixels, shows. */
export function draw(context: Context, scene: Scene, view: ZoomTransform, width: number, height: number) {
  const { layout, theme, selected } = scene;
  const [left, top] = view.invert([0, 0]);
  const [right, bottom] = view.invert([width, height]);
  const readable = view.k >= READABLE_ZOOM;
  context.save();
  context.translate(view.x, view.y);
  context.scale(view.k, view.k);

  for (const frame of readable ? scene.frames : []) {
    if (frame.y <= bottom && frame.y + frame.height >= top) drawFrame(context, frame, theme);
  }
  // A route shorter than a pixel does not show.
  const routes = routesBetween(layout, top, bottom, 1 / view.k).filter(
    ({ points }) => points.some(({ x }) => x >= left) && points.some(({ x }) => x <= right),
  );
  const marked = routes.filter(({ from, to }) => from === selected || to === selected);
  const plain = routes.length > MOST_ROUTES ? routes.filter((route) => readable && endsIn(route)) : routes;
  drawRoutes(
    context,
    plain.slice(0, MOST_ROUTES),
    theme["border-strong"],
    Math.max(1.25, 0.6 / view.k),
    readable,
  );
  drawRoutes(context, marked.slice(0, MOST_ROUTES), theme.accent, Math.max(1.75, 1 / view.k), readable);

  function endsIn({ points }: Route) {
    const { x, y } = points.at(-1)!;
    return x >= left && x <= right && y <= bottom;
  }

  layout.corners.forEach(({ x, y }, place) => {
    const inView = x <= right && x + BOX.width >= left && y <= bottom && y + 2 * BOX.height >= top;
    if (readable && inView) drawBox(context, scene, place);
  });
  context.restore();
  if (!readable) drawPatches(context, scene, view, { x: view.k, y: view.k }, width, height);
}

/** Each route's top and bottom. It only ever runs downwards, so its two ends bound it. */
const heights = new WeakMap<Layout, Float64Array[]>();

function routesBetween(layout: Layout, top: number, bottom: number, shortest: number): Route[] {
  const { routes } = layout;
  if (!heights.has(layout)) {
    const ends = [0, -1].map((end) => new Float64Array(routes.map(({ points }) => points.at(end)!.y)));
    heights.set(layout, ends);
  }
  const [tops, bottoms] = heights.get(layout)!;
  const found: Route[] = [];
  for (let at = 0; at < routes.length; at++) {
    const [from, to] = [tops![at]!, bottoms![at]!];
    if (from <= bottom && to >= top && to - from >= shortest) found.push(routes[at]!);
  }
  return found;
}

function drawRoutes(context: Context, routes: Route[], colour: string, width: number, detailed: boolean) {
  context.strokeStyle = context.fillStyle = colour;
  context.lineWidth = width;
  for (const { points } of routes) {
    const end = points.at(-1)!;
    context.beginPath();
    points.forEach((point, index) => {
      const [before, after] = [points[index - 1], points[index + 1]];
      if (!detailed || !before || !after) return context.lineTo(point.x, point.y);
      const radius = Math.min(8, distance(before, point) / 2, distance(point, after) / 2);
      context.arcTo(point.x, point.y, after.x, after.y, radius);
    });
    context.stroke();
    if (detailed) {
      context.beginPath();
      context.moveTo(end.x, end.y);
      context.lineTo(end.x - 4, end.y - 7);
      context.lineTo(end.x + 4, end.y - 7);
      context.fill();
    }
  }
}

const distance = (a: Point, b: Point) => Math.hypot(a.x - b.x, a.y - b.y);

function drawFrame(context: Context, { x, y, width, height, title, block }: Frame, theme: Theme) {
  const outline = new Path2D();
  outline.roundRect(x, y, width, height, 12);
  context.fillStyle = theme.slate;
  context.globalAlpha = 0.06;
  context.fill(outline);
  context.globalAlpha = 1;
  context.strokeStyle = block === undefined ? theme.muted : theme.border;
  context.lineWidth = 1.25;
  context.setLineDash(block === undefined ? [5, 4] : []);
  context.stroke(outline);
  context.setLineDash([]);

  context.strokeStyle = context.fillStyle = theme.muted;
  context.font = `500 11.5px ${theme.font}`;
  if (block === undefined) {
    context.textAlign = "left";
    return context.fillText(title, x + 8, y - 5);
  }
  context.beginPath();
  context.moveTo(x - 16, y + 9);
  context.lineTo(x - 12, y + 13);
  context.lineTo(x - 8, y + 9);
  context.stroke();
  context.textAlign = "right";
  context.fillText(shorten(context, title, TAB.width - 22), x - 22, y + 15);
}

function drawBox(context: Context, scene: Scene, place: number) {
  const { theme, found } = scene;
  const { kind, title, subtitle, tensor, nodes } = scene.diagram.vertices[place]!;
  const { x, y } = scene.layout.corners[place]!;
  const { colour, strength, note } = scene.paints[place]!;
  const port = nodes.length === 0;
  const selected = place === scene.selected;
  const opacity = found && !found.has(place) && !selected ? DIMMED : 1;

  function plate(offset: number): Path2D {
    const outline = new Path2D();
    outline.roundRect(x + offset, y + offset, BOX.width, BOX.height, port ? BOX.height / 2 : 7);
    context.fillStyle = theme.surface;
    context.fill(outline);
    return outline;
  }

  context.globalAlpha = opacity;
  context.strokeStyle = theme["border-strong"];
  context.lineWidth = 1;
  // A folded block looks like a pile of boxes.
  if (kind === "block") context.stroke(plate(4));
  const outline = plate(0);
  if (!port) {
    context.save();
    context.clip(outline);
    context.fillStyle = theme[colour];
    context.globalAlpha = opacity * Math.max(0.04, MOST_TINT * strength);
    context.fill(outline);
    context.globalAlpha = opacity * (colour === "heat" ? 0.25 + 0.75 * strength : 1);
    context.fillRect(x, y, 5, BOX.height);
    context.restore();
  }
  if (colour === "danger") [context.strokeStyle, context.lineWidth] = [theme.danger, 2];
  if (selected) [context.strokeStyle, context.lineWidth] = [theme.accent, 2.5];
  context.stroke(outline);

  context.fillStyle = theme.text;
  context.textAlign = "right";
  context.font = `500 11.5px ${theme.font}`;
  context.fillText(note, x + BOX.width - 9, y + 20);
  const room = BOX.width - 2 * TEXT_INSET;
  const titleRoom = room - context.measureText(note).width;
  const textX = port ? x + BOX.width / 2 : x + TEXT_INSET;
  context.textAlign = port ? "center" : "left";
  context.font = `600 13px ${theme.font}`;
  context.fillText(shorten(context, port ? scene.shorten(title) : title, titleRoom), textX, y + 20);
  context.font = `11px ${theme.font}`;
  context.fillStyle = strength > 0.4 ? theme.text : theme.muted;
  const weights = kind === "node" ? weightShape(scene.diagram.graph, nodes[0]!) : "";
  const nameRoom = weights ? room - context.measureText(weights).width - 2 : room;
  context.fillText(shorten(context, scene.shorten(subtitle), nameRoom), textX, y + 36);
  context.textAlign = "right";
  context.fillText(weights, x + BOX.width - 9, y + 36);
  context.textAlign = "left";
  context.fillStyle = theme.muted;
  if (!port && tensor?.shape)
    context.fillText(shape(tensor.shape), x + BOX.width / 2 + 7, y + BOX.height + 16);
}

/** The shape of the node's first constant with several axes, which is its filter or its matrix. */
function weightShape({ tensors }: Graph, { inputs }: NodeInfo): string {
  const shapes = inputs.map((index) => (tensors[index]!.constant && tensors[index]!.shape) || []);
  const found = shapes.find((sizes) => sizes.length > 1 && sizes.length <= 5);
  return found ? shape(found) : "";
}

/** Cuts text to a width. It keeps the end, where exporters put what differs between names. */
function shorten(context: Context, text: string, room: number): string {
  if (text.length <= LONGEST_LABEL && context.measureText(text).width <= room) return text;
  let tail = text.slice(-LONGEST_LABEL);
  while (tail && context.measureText(`…${tail}`).width > room) tail = tail.slice(1);
  return `…${tail}`;
}
