import type { QueryClient } from "@tanstack/react-query";
import type { JobItem } from "./generated";
import { refresh, refreshAll, refreshEdited } from "./queries";
import { currentSession, onSessionChange, renewSession } from "./session";

// Events that come within this time cause one round of requests.
const GATHER_MS = 250;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 8000;

interface Change {
  kind: string;
  project_id: string | null;
}

/** Gives a function that collects values, and passes on together those that come close in time. */
function gathering(handle: (values: Set<unknown>) => unknown) {
  let values = new Set<unknown>();
  return (value: unknown) => {
    if (values.size === 0) {
      setTimeout(() => {
        handle(values);
        values = new Set();
      }, GATHER_MS);
    }
    values.add(value);
  };
}

// Without an answer from the server, the page stays as it is.
const checkSession = () => void renewSession().catch(() => undefined);

/** Asks again for what is shown whenever a job changes or something is edited or deleted, whoever did it. */
export function followEvents(cache: QueryClient) {
  const jobChanged = gathering((jobs) => refresh(cache, jobs));
  const projectEdited = gathering((projects) => refreshEdited(cache, (id) => projects.has(id)));
  let stream: EventSource | undefined;
  let user: string | undefined;
  let missedEvents = false;
  let pause = FIRST_PAUSE_MS;
  let reopening: number | undefined;

  function onChange({ data }: MessageEvent<string>) {
    const { kind, project_id } = JSON.parse(data) as Change;
    if (kind === "user") checkSession();
    projectEdited(project_id);
  }

  function onOpen() {
    if (missedEvents) void refreshAll(cache);
    missedEvents = false;
    pause = FIRST_PAUSE_MS;
  }

  // A browser reconnects by itself only if nothing answered. After a proxy's 502, or a 401, it gives up.
  function onError() {
    missedEvents = true;
    if (stream?.readyState !== EventSource.CLOSED) return;
    reopening = setTimeout(reopen, pause);
    pause = Math.min(2 * pause, LONGEST_PAUSE_MS);
    checkSession();
  }

  function reopen() {
    clearTimeout(reopening);
    stream?.close();
    // A browser opens only six connections to a host, so a hidden tab gives its own up.
    stream = user && !document.hidden ? new EventSource("/api/v1/events") : undefined;
    stream?.addEventListener("open", onOpen);
    stream?.addEventListener("error", onError);
    stream?.addEventListener("job", ({ data }: MessageEvent<string>) =>
      jobChanged((JSON.parse(data) as JobItem).id),
    );
    stream?.addEventListener("change", onChange);
    // The server ends the stream of a session that has been revoked.
    stream?.addEventListener("end", checkSession);
  }

  onSessionChange(() => {
    if (user === currentSession()?.user.id) return;
    user = currentSession()?.user.id;
    reopen();
  });
  document.addEventListener("visibilitychange", () => {
    missedEvents = true;
    reopen();
    if (stream) checkSession();
  });
}
