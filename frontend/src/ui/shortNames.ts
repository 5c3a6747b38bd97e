// TFLite's converter names a fused node by joining the names of all its parts with semicolons.

import { createContext } from "react";

type Shorten = (name: string) => string;
interface Named {
  name: string;
}

/** Gives the name to show for one of a graph's nodes or tensors. */
export const ShortNames = createContext<Shorten>((name) => name);

/** For a fused name that is shown without its graph. */
export const firstPart: Shorten = (name) => name.split(";")[0] || name;

const known = new WeakMap<object, Shorten>();

/** A fused name becomes its first part without the scope that all share, and any further part that it needs. */
export function shortNamesOf(graph: { nodes: Named[]; tensors: Named[] }): Shorten {
  if (!known.has(graph)) {
    const short = new Map([...tellApart(graph.tensors), ...tellApart(graph.nodes)]);
    known.set(graph, (name) => short.get(name) ?? name);
  }
  return known.get(graph)!;
}

export const shortenQuoted = (sentence: string, shorten: Shorten) =>
  sentence.replace(/"([^"]+)"/g, (_, name: string) => `"${shorten(name)}"`);

function tellApart(named: Named[]): Map<string, string> {
  const short = new Map<string, string>();
  const fused = [...new Set(named.map(({ name }) => name).filter((name) => name.includes(";")))];
  if (fused.length === 0) return short;
  const plain = new Set(named.map(({ name }) => name));
  const scope = sharedScope(fused.map(firstPart));
  const partsOf = (name: string) =>
    name.split(";").map((part) => (part.startsWith(scope) ? part.slice(scope.length) : part));

  const byFirst = new Map<string, string[]>();
  for (const name of fused) {
    const first = partsOf(name)[0]!;
    if (!byFirst.get(first)?.push(name)) byFirst.set(first, [name]);
  }
  for (const [first, names] of byFirst) {
    const uses = new Map<string, number>();
    for (const part of names.flatMap((name) => [...new Set(partsOf(name))]))
      uses.set(part, (uses.get(part) ?? 0) + 1);
    for (const name of names) {
      const own = partsOf(name)
        .slice(1)
        .find((part) => uses.get(part) === 1);
      if (names.length === 1 && !plain.has(first) && first) short.set(name, first);
      // A name that has no part of its own stays whole.
      else if (own) short.set(name, `${first};${own}`);
    }
  }
  return short;
}

/** The folders with which all the names start, such as `model/`. Each name keeps its last two. */
function sharedScope(names: string[]): string {
  const paths = names.map((name) => name.split("/").slice(0, -2));
  const differs = paths[0]!.findIndex((folder, depth) => paths.some((path) => path[depth] !== folder));
  return paths[0]!
    .slice(0, differs < 0 ? undefined : differs)
    .map((folder) => `${folder}/`)
    .join("");
}
