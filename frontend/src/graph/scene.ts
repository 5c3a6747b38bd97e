import type { Theme } from "../ui/theme";
import type { Paint } from "./colouring";
import type { Diagram } from "./diagram";
import { BOX, type Layout, type Point } from "./layout";

const FRAME_PADDING = 11;
/** The tab at a frame's top left corner, which names the block and folds it. */
export const TAB = { width: 132, height: 22 };

/** All that the canvas shows. Vertices go by their places in the diagram. */
export interface Scene {
  diagram: Diagram;
  layout: Layout;
  frames: Frame[];
  paints: Paint[];
  theme: Theme;
  shorten: (name: string) => string;
  selected: number | undefined;
  /** What a search found, or nothing while there is no search. */
  found: Set<number> | undefined;
}

export interface Frame extends Point {
  width: number;
  height: number;
  title: string;
  /** A region has none, and cannot be folded. */
  block?: number;
}

/** The outlines of the open blocks and of the regions. */
export function framesOf({ frames }: Diagram, { corners }: Layout): Frame[] {
  return frames.map(({ start, end, title, block }) => {
    let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
    for (const { x, y } of corners.slice(start, end)) {
      [left, top] = [Math.min(left, x), Math.min(top, y)];
      [right, bottom] = [Math.max(right, x), Math.max(bottom, y)];
    }
    const margin = (block === undefined ? 1 : 3) * FRAME_PADDING;
    const [x, y] = [left - margin, top - FRAME_PADDING];
    const width = right + BOX.width + margin - x;
    return { x, y, width, height: bottom + BOX.height + 2 * FRAME_PADDING - 2 - y, title, block };
  });
}

const within = ({ x, y }: Point, corner: Point, size: typeof BOX) =>
  x >= corner.x && x <= corner.x + size.width && y >= corner.y && y <= corner.y + size.height;

export function vertexAt({ layout }: Scene, point: Point): number | undefined {
  const place = layout.corners.findIndex((corner) => within(point, corner, BOX));
  return place < 0 ? undefined : place;
}

/** The open block whose tab lies at a point. */
export const tabAt = ({ frames }: Scene, point: Point) =>
  frames.find(({ x, y, block }) => block !== undefined && within(point, { x: x - TAB.width, y }, TAB))?.block;
