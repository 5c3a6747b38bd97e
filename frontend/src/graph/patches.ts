// Boxes that are too small to hold text are drawn as patches of colour.

import { BOX, type Point } from "./layout";
import type { Scene } from "./scene";

// In pixels. Of the boxes that start in one cell, only the first is drawn.
const CELL = { width: 4, height: 2 };
const LEAST_MARK = { width: 8, height: 4 };

/** `origin` and `scale` take the layout's coordinates to the canvas's, whose size follows. */
export function drawPatches(
  context: CanvasRenderingContext2D,
  scene: Scene,
  origin: Point,
  scale: Point,
  width: number,
  height: number,
) {
  const { layout, paints, theme, selected, found } = scene;
  const columns = Math.ceil(width / CELL.width) + 1;

  function drawAll(places: Iterable<number>, least: typeof BOX) {
    const wide = Math.max(least.width, BOX.width * scale.x);
    const tall = Math.max(least.height, BOX.height * scale.y);
    const taken = new Uint8Array(columns * (Math.ceil(height / CELL.height) + 1));
    for (const place of places) {
      const corner = layout.corners[place]!;
      const x = origin.x + (corner.x + BOX.width / 2) * scale.x - wide / 2;
      const y = origin.y + corner.y * scale.y;
      if (x > width || x + wide < 0 || y > height || y + tall < 0) continue;
      const cell =
        Math.floor(Math.max(0, y) / CELL.height) * columns + Math.floor(Math.max(0, x) / CELL.width);
      if (taken[cell]) continue;
      taken[cell] = 1;
      setFill(place);
      context.fillRect(x, y, wide, tall);
    }
  }

  function setFill(place: number) {
    const { colour, strength } = paints[place]!;
    context.fillStyle = place === selected ? theme.text : theme[colour];
    if (place === selected) context.globalAlpha = 1;
    else if (found && !found.has(place)) context.globalAlpha = 0.12;
    else if (colour === "heat") context.globalAlpha = 0.2 + 0.8 * strength;
    else context.globalAlpha = strength > 0 ? 1 : 0.4;
  }

  drawAll(layout.corners.keys(), CELL);
  // These must show however many boxes share their pixel.
  const refused: number[] = [];
  paints.forEach(({ colour }, place) => colour === "danger" && refused.push(place));
  for (const marked of [refused, found ?? [], selected === undefined ? [] : [selected]])
    drawAll(marked, LEAST_MARK);
}
