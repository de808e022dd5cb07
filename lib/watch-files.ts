import { unwatchFile, watchFile } from "node:fs";

/**
 * Calls `changed` within a second of a change to any file that was added.
 * It polls with stat, which follows links: inotify would miss the swapped symlink of a ConfigMap or a Secret.
 */
export function watchFiles(changed: () => void): { add(path: string): void; keepOnly(paths: string[]): void } {
  const watched = new Set<string>();
  const listener = (): void => changed();
  return {
    add(path) {
      if (!watched.has(path)) watchFile(path, { interval: 1000, persistent: false }, listener);
      watched.add(path);
    },
    keepOnly(paths) {
      for (const path of watched) if (!paths.includes(path) && watched.delete(path)) unwatchFile(path, listener);
    },
  };
}

/** Runs `task` one call at a time, so that a slow reload cannot finish after a later one. It must not throw. */
export function inTurn(task: () => Promise<void>): () => Promise<void> {
  let last = Promise.resolve();
  return () => {
    last = last.then(task);
    return last;
  };
}
