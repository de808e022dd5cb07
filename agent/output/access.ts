// Who may read a file that portscope writes.
import { fchmodSync, fchownSync, fstatSync, statSync } from "node:fs";
import { attempt } from "../../lib/attempt.ts";

/**
 * - `shared`: a new file follows the umask, since another user's program reads it.
 * - `private-if-new`: a new file is its owner's alone.
 * - `private`: so is one that exists, whose mode the other two keep.
 */
export type FileAccess = "shared" | "private-if-new" | "private";

export const PRIVATE_FILE = 0o600;
export const PRIVATE_FOLDER = 0o700;

/**
 * So that whoever ran sudo can go on to read a private file without it. Only in a folder of theirs or of everyone's: a
 * firewall in /etc must stay root's.
 */
export function giveToSudoUser(descriptor: number, folder: string): void {
  const { SUDO_UID: user, SUDO_GID: group } = process.env;
  if (process.geteuid?.() !== 0 || !user || !group) return;
  const { uid, mode } = statSync(folder);
  if (uid !== Number(user) && (mode & 0o002) === 0) return;
  // A user namespace or a file system may not know that user. The file then stays root's.
  attempt(() => fchownSync(descriptor, Number(user), Number(group)));
}

/** For a file that someone else opened, as the shell does for `>`. A pipe, a terminal or a device is left alone. */
export function makePrivate(descriptor: number): void {
  const stats = fstatSync(descriptor);
  if (stats.isFile() && (stats.mode & 0o077) !== 0) fchmodSync(descriptor, PRIVATE_FILE);
}
