// One Web Lock for each path, held by the tab that may edit it. A page served over plain HTTP has
// no Web Locks: there every tab may edit, and storage.js keeps each version that a save replaces.
import { liteUrl } from "./site.js";

/**
 * Request the lock on `path`. With `steal`, take it from its holder, whose `onStolen` is called.
 * Resolve to a function that releases the lock, or to null if another tab holds it.
 */
export function acquireLock(path, { steal = false, onStolen = () => {} } = {}) {
  if (!navigator.locks) return Promise.resolve(() => {});
  const name = `${liteUrl.pathname}${path}`; // one origin may serve several sites
  return new Promise((resolve) => {
    const holdLock = (lock) => (lock ? new Promise(resolve) : resolve(null));
    navigator.locks.request(name, steal ? { steal } : { ifAvailable: true }, holdLock).catch((error) => {
      if (error.name === "AbortError") onStolen();
      else resolve(() => {}); // the browser's settings deny locks
    });
  });
}
