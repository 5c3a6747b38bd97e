import { currentSession, isRefused } from "../api/session";

const LAST_USER = "edgesmith.lastUser";

/** Gives a listener for session changes that keeps one user's address from the next user of the tab. */
export function leaveOnChangeOfUser(goHome: () => void) {
  // An address that was just typed or followed belongs to whoever signs in. A reloaded one may not.
  const [arrival] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
  if (arrival?.type === "navigate") sessionStorage.removeItem(LAST_USER);
  let wasSignedIn = false;
  return () => {
    const user = currentSession()?.user.id;
    // A session that only expired keeps its address, for the same user to return to.
    const signedOut = wasSignedIn && !user && !isRefused();
    if (signedOut || (user && user !== (sessionStorage.getItem(LAST_USER) ?? user))) goHome();
    if (user) sessionStorage.setItem(LAST_USER, user);
    wasSignedIn = Boolean(user);
  };
}
