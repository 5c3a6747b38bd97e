import ELK, { type ELK as Engine } from "elkjs/lib/elk-api";
import workerUrl from "elkjs/lib/elk-worker.min.js?url";
import { useEffect, useMemo, useState } from "react";
import type { Diagram } from "./diagram";
import { type Layout, layOut, suitsElk } from "./layout";
import { layOutInRows } from "./rows";

const finished = new WeakMap<Diagram, Layout>();
let started: { engine: Engine; failure: Promise<never> } | undefined;

/** One worker serves every graph, since it takes a while to start. */
function worker() {
  if (!started) {
    const thread = new Worker(workerUrl);
    const failure = new Promise<never>((_, reject) => {
      thread.onerror = () => reject(new Error("The layout worker did not start. Reload the page."));
    });
    started = { engine: new ELK({ workerFactory: () => thread }), failure };
  }
  return started;
}

/** Lays a diagram out. The last layout stays until the next is there, so it may be of an earlier diagram. */
export function useLayout(diagram: Diagram): { layout?: Layout; error?: string } {
  const ready = useMemo(() => (suitsElk(diagram) ? finished.get(diagram) : layOutInRows(diagram)), [diagram]);
  const [latest, setLatest] = useState(ready);
  const [error, setError] = useState<string>();
  if (ready && ready !== latest) setLatest(ready);

  useEffect(() => {
    if (ready) return;
    const { engine, failure } = worker();
    let wanted = true;
    Promise.race([layOut(diagram, engine), failure])
      .then((layout) => {
        finished.set(diagram, layout);
        if (wanted) setLatest(layout);
      })
      .catch((cause: Error) => setError(cause.message));
    return () => {
      wanted = false;
    };
  }, [diagram, ready]);

  return { layout: ready ?? latest, error };
}
