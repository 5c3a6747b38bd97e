import { pointer, select } from "d3-selection";
import { freshContext } from "./draw";
import { BOX, type Point } from "./layout";
import { drawPatches } from "./patches";
import type { Scene } from "./scene";

const PADDING = 6;
const LEAST_WINDOW_PIXELS = 4;

/** The whole graph in small, with the part in view outlined. Its axes scale apart: graphs are long and thin. */
export class Minimap {
  private readonly canvas: HTMLCanvasElement;
  /** The boxes, which do not change as the view moves. */
  private readonly picture = document.createElement("canvas");
  private pictured: { scene: Scene; height: number } | undefined;

  constructor(canvas: HTMLCanvasElement, moveTo: (point: Point) => void) {
    this.canvas = canvas;
    select(canvas).on("pointerdown.map pointermove.map", (event: PointerEvent) => {
      if (event.buttons !== 1 || !this.pictured) return;
      if (event.type === "pointerdown") canvas.setPointerCapture(event.pointerId);
      const { scene } = this.pictured;
      const [x, y] = pointer(event, canvas);
      const [origin, scale] = [this.project(scene, { x: 0, y: 0 }), this.scale(scene)];
      moveTo({ x: (x - origin.x) / scale.x, y: (y - origin.y) / scale.y });
    });
  }

  dispose() {
    select(this.canvas).on(".map", null);
  }

  /** The two points are the corners of the view, in the layout's coordinates. */
  draw(scene: Scene, topLeft: Point, bottomRight: Point) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (width === 0 || height === 0) return;
    if (this.pictured?.scene !== scene || this.pictured.height !== height) this.drawBoxes(scene);
    const context = freshContext(this.canvas, width, height);
    context.drawImage(this.picture, 0, 0, width, height);

    const [from, to] = [this.project(scene, topLeft), this.project(scene, bottomRight)];
    const [left, top] = [Math.max(1, from.x), Math.max(1, from.y)];
    const outline = new Path2D();
    const tall = Math.max(LEAST_WINDOW_PIXELS, Math.min(height - 1, to.y) - top);
    outline.roundRect(left, top, Math.min(width - 1, to.x) - left, tall, 4);
    context.strokeStyle = context.fillStyle = scene.theme.accent;
    context.stroke(outline);
    context.globalAlpha = 0.1;
    context.fill(outline);
  }

  private drawBoxes(scene: Scene) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const context = freshContext(this.picture, width, height);
    drawPatches(context, scene, this.project(scene, { x: 0, y: 0 }), this.scale(scene), width, height);
    this.pictured = { scene, height };
  }

  private scale({ layout }: Scene): Point {
    const y = (this.canvas.clientHeight - 2 * PADDING) / layout.bottom;
    const x = (this.canvas.clientWidth - 2 * PADDING) / Math.max(2.5 * BOX.width, layout.right - layout.left);
    return { x, y: Math.min(x, y) };
  }

  private project(scene: Scene, { x, y }: Point): Point {
    const scale = this.scale(scene);
    return { x: this.canvas.clientWidth / 2 + x * scale.x, y: PADDING + y * scale.y };
  }
}
