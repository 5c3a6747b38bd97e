// Drafts and machines that an earlier Edgesmith stored in this browser, with no user's id in their keys.

import { announceStored, storageKey } from "../ui/useStored";

const PREFIX = "edgesmith.";
const WORK = /^edgesmith\.(hardware$|network$|nnl\.)/;
const PREFERENCE = /^edgesmith\.(project$|reading\.)/;
// Set once somebody has signed in since, after which a session says nothing of whose they are.
const PASSED_OVER = "edgesmith.passed-over";

const keys = (...kinds: RegExp[]) =>
  Object.keys(localStorage).filter((key) => kinds.some((kind) => kind.test(key)));

export const hasUnownedWork = () => keys(WORK).length > 0;

/** The project that their owner had open last. */
export const lastProjectId = () =>
  JSON.parse(localStorage.getItem(`${PREFIX}project`) ?? "null") as string | null;

/** Moves them to a user. Work that would replace the user's own stays where it is. */
export function adoptUnowned(userId: string) {
  for (const key of keys(WORK, PREFERENCE)) {
    const owned = storageKey(userId, key.slice(PREFIX.length));
    if (localStorage.getItem(owned) === null) localStorage.setItem(owned, localStorage.getItem(key)!);
    else if (WORK.test(key)) continue;
    localStorage.removeItem(key);
  }
  localStorage.removeItem(PASSED_OVER);
  announceStored();
}

/**
 * Adopts them unless they may be another user's. They are this user's if the session is from before the upgrade,
 * or if the project that was open last is the user's own, which has the user's id.
 */
export function adoptIfOwn(userId: string, resumed: boolean) {
  const stayed = resumed && localStorage.getItem(PASSED_OVER) === null;
  if (stayed || (lastProjectId() ?? userId) === userId) adoptUnowned(userId);
  else localStorage.setItem(PASSED_OVER, "true");
}
