// A layout in about linear time, for graphs on which ELK would spend many seconds.

import { most, sum } from "../ui/format";
import type { Diagram } from "./diagram";
import { BOX, LAYER_GAP, type Layout, type Point, type Route } from "./layout";

const ROW_PITCH = BOX.height + LAYER_GAP + 8;
const COLUMN_PITCH = BOX.width + 28;
// Links that pass rows run down the left side. Beyond this many at once, they share lanes.
const LANES = 32;
const LANE_GAP = 10;
// A link turns this far under its start, below the shape's label, and this far over its end.
const DROP = 24;
const RISE = 14;
// Sorts to the right of every other box in its row.
const ASIDE = Number.MAX_SAFE_INTEGER;

/** Each vertex lies one row under the lowest that it reads, and each row is ordered to follow those above. */
function place(diagram: Diagram, sources: number[][]) {
  const rowOf: number[] = [];
  const isFed: boolean[] = [];
  sources.forEach((read, vertex) => {
    rowOf[vertex] = most(read.map((from) => rowOf[from]! + 1));
    isFed[vertex] = diagram.vertices[vertex]!.kind === "input" || read.some((from) => isFed[from]);
  });
  // What no input feeds, such as a constant or a dequantised weight, sinks to just over its first reader.
  const firstReader = new Array<number>(sources.length).fill(Infinity);
  for (let vertex = sources.length - 1; vertex >= 0; vertex--) {
    if (!isFed[vertex] && firstReader[vertex]! < Infinity) rowOf[vertex] = firstReader[vertex]! - 1;
    for (const from of sources[vertex]!) firstReader[from] = Math.min(firstReader[from]!, rowOf[vertex]!);
  }
  const rows = Array.from({ length: most(rowOf) + 1 }, (): number[] => []);
  rowOf.forEach((row, vertex) => rows[row]!.push(vertex));
  const middles = new Array<number>(sources.length).fill(0);
  const pull = (vertex: number) =>
    isFed[vertex]
      ? sum(sources[vertex]!.map((from) => middles[from]!)) / (sources[vertex]!.length || 1)
      : ASIDE;
  for (const row of rows) {
    const pulls = row.length > 1 ? new Map(row.map((vertex) => [vertex, pull(vertex)])) : undefined;
    if (pulls) row.sort((a, b) => pulls.get(a)! - pulls.get(b)!);
    row.forEach((vertex, column) => (middles[vertex] = (column - (row.length - 1) / 2) * COLUMN_PITCH));
  }
  return { rowOf, middles, halfWidths: rows.map((row) => (row.length * COLUMN_PITCH) / 2) };
}

/** Gives the greatest of any range of the values in constant time, from those of ranges of 2^n. */
function rangeMaximum(values: number[]): (start: number, end: number) => number {
  const levels = [Float64Array.from(values)];
  for (let span = 1; 2 * span <= values.length; span *= 2) {
    const below = levels.at(-1)!;
    levels.push(below.subarray(span).map((value, at) => Math.max(value, below[at]!)));
  }
  return (start, end) => {
    const level = Math.floor(Math.log2(end - start));
    return Math.max(levels[level]![start]!, levels[level]![end - 2 ** level]!);
  };
}

/** The x of the lane for each vertex that is read more than a row down. It clears all the rows that it passes. */
function lanesOf({ links }: Diagram, rowOf: number[], halfWidths: number[]): Map<number, number> {
  const lastRow = new Map<number, number>();
  for (const { from, to } of links) {
    if (rowOf[to]! > rowOf[from]! + 1) lastRow.set(from, Math.max(rowOf[to]!, lastRow.get(from) ?? 0));
  }
  const widest = rangeMaximum(halfWidths);
  const takenUntil = new Array<number>(LANES).fill(0);
  const spans = [...lastRow].sort(([a], [b]) => rowOf[a]! - rowOf[b]!);
  return new Map(
    spans.map(([from, last]) => {
      const free = takenUntil.findIndex((row) => row <= rowOf[from]!);
      const lane = free < 0 ? from % LANES : free;
      takenUntil[lane] = Math.max(last, takenUntil[lane]!);
      return [from, -widest(rowOf[from]! + 1, last) - LANE_GAP * (lane + 0.5)];
    }),
  );
}

export function layOutInRows(diagram: Diagram): Layout {
  const sources = diagram.vertices.map((): number[] => []);
  for (const { from, to } of diagram.links) sources[to]!.push(from);
  const { rowOf, middles, halfWidths } = place(diagram, sources);
  const lanes = lanesOf(diagram, rowOf, halfWidths);
  const corners = middles.map((x, vertex) => ({ x: x - BOX.width / 2, y: rowOf[vertex]! * ROW_PITCH }));

  const routes = diagram.links.map(({ from, to }): Route => {
    const start = { x: middles[from]!, y: corners[from]!.y + BOX.height };
    const end = { x: middles[to]!, y: corners[to]!.y };
    const across = (a: number, b: number, y: number): Point[] =>
      a === b ? [] : [a, b].map((x) => ({ x, y }));
    const lane = rowOf[to]! > rowOf[from]! + 1 ? lanes.get(from)! : start.x;
    return {
      from,
      to,
      points: [start, ...across(start.x, lane, start.y + DROP), ...across(lane, end.x, end.y - RISE), end],
    };
  });
  const right = most([...halfWidths, ...[...lanes.values()].map(Math.abs)]);
  return {
    diagram,
    corners,
    routes,
    left: -right,
    right,
    bottom: (halfWidths.length - 1) * ROW_PITCH + BOX.height,
  };
}
