import { pointer, select } from "d3-selection";
import { zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import { draw, freshContext } from "./draw";
import { BOX, type Point } from "./layout";
import { Minimap } from "./Minimap";
import type { Scene } from "./scene";

const MARGIN = 32;
const OPENING_ZOOM = 0.9;
const MOST_ZOOM = 2.5;
// A graph opens whole if it can at this zoom, and otherwise at its first input.
const LEAST_OPENING_ZOOM = 0.6;

/** A canvas that shows a scene, and pans and zooms it. It lives outside React: a drag renders nothing. */
export class Viewport {
  private readonly canvas: HTMLCanvasElement;
  private readonly minimap: Minimap;
  private readonly behaviour = zoom<HTMLCanvasElement, unknown>();
  private readonly observer = new ResizeObserver(() => this.resize());
  private scene: Scene | undefined;
  private width: number;
  private height: number;
  private frame = 0;

  constructor(canvas: HTMLCanvasElement, minimap: HTMLCanvasElement) {
    this.canvas = canvas;
    this.minimap = new Minimap(minimap, ({ x, y }) => this.centre(x, y, zoomTransform(canvas).k));
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    this.behaviour
      // As in a document, the wheel scrolls. A pinch arrives as a wheel event with Ctrl held.
      .filter((event: MouseEvent) =>
        event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button,
      )
      .wheelDelta((event: WheelEvent) => -Math.max(-30, Math.min(30, event.deltaY)) / 80)
      .clickDistance(4)
      .on("zoom", () => this.repaint());
    this.selection
      .call(this.behaviour)
      .on("dblclick.zoom", null)
      .on("wheel.pan", (event: WheelEvent) => this.scroll(event), { passive: false });
    this.observer.observe(canvas);
    void document.fonts.ready.then(() => this.repaint());
  }

  dispose() {
    this.selection.on(".zoom .pan", null);
    this.observer.disconnect();
    this.minimap.dispose();
    this.scene = undefined;
  }

  show(scene: Scene) {
    const before = this.scene;
    this.scene = scene;
    this.behaviour.scaleExtent([Math.min(0.1, this.fittingZoom(scene)), MOST_ZOOM]);
    if (!before) this.open(scene);
    else if (before.diagram !== scene.diagram) this.follow(before, scene);

    const sameBox = before?.diagram === scene.diagram && before.selected === scene.selected;
    if (scene.selected !== undefined && !sameBox) this.reveal(scene, scene.selected);
    this.repaint();
  }

  fit() {
    if (!this.scene) return;
    const { left, right, bottom } = this.scene.layout;
    this.centre((left + right) / 2, bottom / 2, this.fittingZoom(this.scene));
  }

  zoomBy(factor: number) {
    this.behaviour.scaleBy(this.selection, factor);
  }

  /** Moves the view by a distance on the screen. */
  panBy(right: number, down: number) {
    const { k } = zoomTransform(this.canvas);
    this.behaviour.translateBy(this.selection, -right / k, -down / k);
  }

  /** Where the pointer is, in the layout's coordinates. */
  locate(event: MouseEvent): Point {
    return this.unproject(...pointer(event, this.canvas));
  }

  private unproject(screenX: number, screenY: number): Point {
    const [x, y] = zoomTransform(this.canvas).invert([screenX, screenY]);
    return { x, y };
  }

  private get selection() {
    return select(this.canvas);
  }

  private fittingZoom({ layout }: Scene): number {
    const room = (extent: number) => Math.max(MARGIN, extent - 2 * MARGIN);
    return Math.min(1, room(this.width) / (layout.right - layout.left), room(this.height) / layout.bottom);
  }

  private open(scene: Scene) {
    const { left, right, corners } = scene.layout;
    if (this.fittingZoom(scene) >= LEAST_OPENING_ZOOM) return this.fit();
    const first = corners[0]!;
    const x = (right - left) * OPENING_ZOOM < this.width ? (left + right) / 2 : first.x + BOX.width / 2;
    this.centre(x, first.y + (this.height / 2 - MARGIN) / OPENING_ZOOM, OPENING_ZOOM);
  }

  /** After a block folds or opens, the first box in view stays where it is. Another graph opens anew. */
  private follow(before: Scene, scene: Scene) {
    const top = this.unproject(0, 0).y;
    const first = before.layout.corners.findIndex(({ y }) => y >= top);
    const { key, nodes } = before.diagram.vertices[first] ?? {};
    const place = scene.diagram.vertices.findIndex((vertex) =>
      nodes?.[0] ? vertex.nodes.includes(nodes[0]) : vertex.key === key,
    );
    const [was, now] = [before.layout.corners[first], scene.layout.corners[place]];
    const small = this.fittingZoom(scene) >= LEAST_OPENING_ZOOM;
    if (!was || !now || small || before.diagram.graph !== scene.diagram.graph) return this.open(scene);
    this.behaviour.translateBy(this.selection, was.x - now.x, was.y - now.y);
  }

  private reveal(scene: Scene, index: number) {
    const view = zoomTransform(this.canvas);
    const corner = scene.layout.corners[index]!;
    const [x, y] = view.apply([corner.x, corner.y]);
    const inside =
      x >= 0 &&
      y >= 0 &&
      x + BOX.width * view.k <= this.width &&
      y + BOX.height * view.k + MARGIN <= this.height;
    const readable = view.k >= LEAST_OPENING_ZOOM;
    if (inside && readable) return;
    this.centre(corner.x + BOX.width / 2, corner.y + BOX.height / 2, readable ? view.k : OPENING_ZOOM);
  }

  private centre(x: number, y: number, scale: number) {
    const view = zoomIdentity.translate(this.width / 2, this.height / 2).scale(scale);
    this.behaviour.transform(this.selection, view.translate(-x, -y));
  }

  private scroll(event: WheelEvent) {
    event.preventDefault();
    if (!event.ctrlKey && !event.metaKey) this.panBy(event.deltaX, event.deltaY);
  }

  private resize() {
    const { clientWidth, clientHeight } = this.canvas;
    const growth = clientWidth - this.width;
    this.width = clientWidth;
    this.height = clientHeight;
    this.panBy(-growth / 2, 0);
  }

  private repaint() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      if (!this.scene) return;
      const { canvas, width, height } = this;
      draw(freshContext(canvas, width, height), this.scene, zoomTransform(canvas), width, height);
      this.minimap.draw(this.scene, this.unproject(0, 0), this.unproject(width, height));
    });
  }
}
