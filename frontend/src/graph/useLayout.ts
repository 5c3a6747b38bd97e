import ELK, { type ELK as Engine } from "elkjs/lib/elk-api";
import workerUrl from "elkjs/lib/elk-worker.min.js?url";
import { useEffect, useState } from "react";
import type { Diagram } from "./diagram";
import { type Layout, layOut } from "./layout";

const finished = new WeakMap<Diagram, Layout>();
let started: { engine: Engine; failure: Promise<never> } | undefined;

/** One worker serves every graph. It takes a while to start, so a page may start it before it has a graph. */
export function startLayoutWorker() {
  if (!started) {
    const worker = new Worker(workerUrl);
    const failure = new Promise<never>((_, reject) => {
      worker.onerror = () => reject(new Error("The layout worker did not start. Reload the page."));
    });
    started = { engine: new ELK({ workerFactory: () => worker }), failure };
  }
  return started;
}

/**
 * Lays a diagram out. The top of the first shows while the rest is placed. After that, the last layout stays
 * until the next is whole, so the layout that this gives may be of an earlier diagram.
 */
export function useLayout(diagram: Diagram): { layout?: Layout; error?: string } {
  const [latest, setLatest] = useState(finished.get(diagram));
  const [error, setError] = useState<string>();

  useEffect(() => {
    if (finished.has(diagram)) return;
    const { engine, failure } = startLayoutWorker();
    let wanted = true;
    async function follow() {
      for await (const layout of layOut(diagram, engine)) {
        if (!wanted) return;
        if (layout.complete) finished.set(diagram, layout);
        setLatest((shown) => (layout.complete || !shown?.complete ? layout : shown));
      }
    }
    Promise.race([follow(), failure]).catch((cause: Error) => setError(cause.message));
    return () => {
      wanted = false;
    };
  }, [diagram]);

  return { layout: finished.get(diagram) ?? latest, error };
}
