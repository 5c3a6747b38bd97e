import type { QueryClient } from "@tanstack/react-query";
import type { JobItem } from "./generated";
import { refresh, refreshModels } from "./queries";
import { currentSession, onSessionChange, renewSession } from "./session";

// Changes that come within this time cause one round of requests.
const GATHER_MS = 250;

/** Asks again for what is shown whenever a job changes, whoever started it. */
export function followEvents(cache: QueryClient) {
  let stream: EventSource | undefined;
  let changed = new Set<string>();

  function onJob({ data }: MessageEvent<string>) {
    if (changed.size === 0) {
      setTimeout(() => {
        void refresh(cache, changed);
        changed = new Set();
      }, GATHER_MS);
    }
    changed.add((JSON.parse(data) as JobItem).id);
  }

  // A browser opens only six connections to a host, so a hidden tab gives its own up.
  function update() {
    stream?.close();
    stream = currentSession() && !document.hidden ? new EventSource("/api/v1/events") : undefined;
    stream?.addEventListener("job", onJob);
    // The server ends the stream of a session that has been revoked.
    stream?.addEventListener("end", () => void renewSession());
  }
  onSessionChange(update);
  document.addEventListener("visibilitychange", () => {
    update();
    if (document.hidden || !currentSession()) return;
    // It has missed the events meanwhile. Without an answer from the server, the page stays as it is.
    void refreshModels(cache);
    renewSession().catch(() => undefined);
  });
}
