import { most } from "../ui/format";
import { outputsOf } from "../ui/nodes";
import type { Graph } from "./diagram";

// A long graph that has no blocks of its own is cut into runs of this many nodes.
const RUN = 100;
const DEEPEST_SCOPE = 6;

/** Nodes that follow each other in execution order, and can be folded into one box. */
export interface Block {
  title: string;
  /** Places in the graph's nodes. `end` is one past the last. */
  start: number;
  end: number;
}

const size = ({ start, end }: Block) => end - start;

/** The runs of nodes whose names start alike, such as `layer1.0.conv1` and `layer1.0.conv2`. */
function scopes(paths: string[][], depth: number): Block[] {
  const blocks: Block[] = [];
  paths.forEach((path, place) => {
    if (path.length <= depth) return;
    const title = path.slice(0, depth).join("").slice(0, -1);
    const last = blocks.at(-1);
    if (last?.title === title && last.end === place) last.end += 1;
    else blocks.push({ title, start: place, end: place + 1 });
  });
  return blocks.filter((block) => size(block) > 1);
}

/** The finest scopes that still hold most of the graph, in blocks worth folding. */
function byName({ nodes }: Graph): Block[] {
  // TFLite joins the names of fused nodes with semicolons.
  const paths = nodes.map(({ name }) => name.replace(/^\/|;.*/gs, "").split(/(?<=[/.])/));
  for (let depth = Math.min(DEEPEST_SCOPE, most(paths.map((path) => path.length - 1))); depth > 0; depth--) {
    const blocks = scopes(paths, depth);
    const held = blocks.reduce((total, block) => total + size(block), 0);
    if (blocks.length > 1 && held >= 0.6 * nodes.length && held >= 3 * blocks.length) return blocks;
  }
  return [];
}

/** The stretches in which the graph branches and joins again, such as residual blocks. */
function byBranches({ nodes }: Graph): Block[] {
  const lastReader = new Map<number, number>();
  nodes.forEach((node, place) => node.inputs.forEach((tensor) => lastReader.set(tensor, place)));
  const blocks: Block[] = [];
  let [start, reach] = [0, 0];
  nodes.forEach((node, place) => {
    // Nothing made before this node is read after it.
    if (reach <= place) {
      if (place > start) blocks.push({ title: `Block ${blocks.length + 1}`, start, end: place + 1 });
      start = place + 1;
    }
    reach = Math.max(reach, ...outputsOf(node).map((output) => lastReader.get(output) ?? 0));
  });
  return blocks;
}

function byRuns({ nodes }: Graph): Block[] {
  if (nodes.length < 2 * RUN) return [];
  return Array.from({ length: Math.ceil(nodes.length / RUN) }, (_, index) => {
    const [start, end] = [index * RUN, Math.min(nodes.length, (index + 1) * RUN)];
    return { title: `Nodes ${start + 1} to ${end}`, start, end };
  });
}

export function findBlocks(graph: Graph): Block[] {
  for (const find of [byName, byBranches, byRuns]) {
    // Folding nearly all of a graph into one box shows nothing.
    const blocks = find(graph).filter((block) => size(block) <= Math.max(RUN, graph.nodes.length / 2));
    if (blocks.length > 0) return blocks;
  }
  return [];
}

/** Reads the address's list of folded blocks: `2.5` folds those two, and `all.2.5` all others. */
export function parseFolded(text: string | null, count: number): Set<number> {
  const listed = new Set(text?.split("."));
  return new Set([...Array(count).keys()].filter((index) => listed.has(`${index}`) !== listed.has("all")));
}

export function printFolded(folded: Set<number>, count: number): string | null {
  const mostly = folded.size > count / 2;
  const listed = [...Array(count).keys()].filter((index) => folded.has(index) !== mostly);
  return [...(mostly ? ["all"] : []), ...listed].join(".") || null;
}
