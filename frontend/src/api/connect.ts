import { MutationCache, QueryClient } from "@tanstack/react-query";
import { nameControls } from "../options/messages";
import { followEvents } from "./events";
import type { Problem } from "./generated";
import { client } from "./generated/client.gen";
import { releaseKey, withKey } from "./idempotency";
import { optionSchemasQuery, refresh } from "./queries";
import { currentSession, endSession, onSessionChange } from "./session";

const UNREACHABLE = 'The server does not answer. Check that "edgesmith serve" is still running.';

export class ApiError extends Error {
  /** Absent where no answer came. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

/** What was asked for has been deleted, or the user may no longer see it. */
export const isGone = (error: Error | null) => error instanceof ApiError && error.status === 404;

function toError(body: unknown, response: Response | undefined, request: Request): unknown {
  if (request.signal.aborted) return body;
  if (!response) return new ApiError(UNREACHABLE);
  // A proxy in front of the server answers in a form of its own.
  const message = (body as Partial<Problem>).detail ?? `The server answered with status ${response.status}.`;
  if (response.status === 401 && currentSession()) endSession("Your session has ended. Sign in again.");
  return new ApiError(message, response.status);
}

function withProof(request: Request): Request {
  const session = currentSession();
  if (session) request.headers.set("X-CSRF-Token", session.csrf_token);
  return request;
}

/** Sets up the generated client, and makes the cache of the server's answers. */
export function connect(): QueryClient {
  client.interceptors.request.use(withProof);
  // The server's messages name flags, which mean nothing in a page.
  const reword = (answer: unknown) => nameControls(answer, () => cache.ensureQueryData(optionSchemasQuery));
  client.setConfig({ responseTransformer: reword });
  client.interceptors.error.use(reword);
  client.interceptors.request.use(withKey);
  client.interceptors.response.use(releaseKey);
  client.interceptors.error.use(toError);

  const cache: QueryClient = new QueryClient({
    defaultOptions: {
      // The server is often on this machine, where it answers even if the browser is offline.
      queries: {
        networkMode: "always",
        retry: (failures, error) => failures < 2 && ((error as ApiError).status ?? 500) >= 500,
      },
      mutations: { networkMode: "always" },
    },
    mutationCache: new MutationCache({
      onSettled: (answer) => refresh(cache, new Set([(answer as { data?: { id?: string } })?.data?.id])),
    }),
  });
  let user = currentSession()?.user.id;
  onSessionChange(() => {
    if (user !== currentSession()?.user.id) cache.clear();
    user = currentSession()?.user.id;
  });
  followEvents(cache);
  return cache;
}
