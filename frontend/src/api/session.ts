import { useSyncExternalStore } from "react";
import * as api from "./generated";

interface Session {
  /** Null while nobody is signed in, and absent until the server has said. */
  info?: api.SessionInfo | null;
  /** Why the server refused the link, or ended the session. */
  refusal?: string;
  /** The cookie was there already: nobody signed in on this page. */
  resumed?: boolean;
}

let session: Session = {};
const listeners = new Set<() => void>();

// All tabs share the cookie, so each must learn when another signs in or out.
const otherTabs = new BroadcastChannel("edgesmith.session");
otherTabs.onmessage = () => void renewSession();

function change(next: Session) {
  session = next;
  listeners.forEach((listener) => listener());
}

export const currentSession = () => session.info;
export const isResumed = () => session.resumed ?? false;
export const isRefused = () => session.refusal !== undefined;
export const endSession = (refusal?: string) => change({ info: null, refusal });

export async function signIn(body: api.SignIn) {
  change({ info: (await api.signIn({ body })).data });
  otherTabs.postMessage("signed in");
}

export async function signOut() {
  await api.signOut();
  endSession();
  otherTabs.postMessage("signed out");
}

export async function renewSession() {
  change({ info: (await api.getSession()).data, resumed: true });
}

export function onSessionChange(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const useSession = () => useSyncExternalStore(onSessionChange, () => session);

/** For pages that only show once somebody is signed in. */
export const useUser = () => useSession().info!.user;

/** The token in a sign-in link, which ends in `#token=...`. */
export function tokenIn(link: string): string | null {
  return new URLSearchParams(link.split("#")[1]).get("token");
}

/** Signs in with a token in the address, which leaves the address and the tab's history, or else by cookie. */
export function openSession() {
  const token = tokenIn(location.hash);
  if (token !== null) history.replaceState(history.state, "", location.pathname + location.search);
  else if (session.info !== undefined) return;
  (token === null ? renewSession() : signIn({ token })).catch((error: Error) => endSession(error.message));
}
