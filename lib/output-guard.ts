// Keeps a process from writing its result over a file that it reads. Every reader of users' files reports here, so a
// file is known by what it is, whichever link, folder, include or variable led to it.
import { type BigIntStats, statSync } from "node:fs";
import { attempt } from "./attempt.ts";
import { InputError } from "./errors.ts";

let output: string | undefined;
/** Kept, since a reader of many files goes on past one that it cannot use. */
let refusal: InputError | undefined;

function regularFile(path: string): BigIntStats | undefined {
  const stats = attempt(() => statSync(path, { bigint: true }));
  return stats?.isFile() ? stats : undefined;
}

export function isSameFile(first: string, second: string): boolean {
  const one = regularFile(first);
  const other = one && regularFile(second);
  return one !== undefined && one.dev === other?.dev && one.ino === other.ino;
}

function refuseIfOutput(path: string, hasContent: boolean): void {
  if (output === undefined || !isSameFile(output, path)) return;
  const isRedirected = output === "/dev/stdout";
  const target = isRedirected ? "Standard output" : `--output-file ${output}`;
  const outcome = isRedirected && !hasContent ? "The shell's > has emptied it: restore it" : "It is left as it was";
  refusal = new InputError(
    `${target} is the same file as ${path}, which this command reads. ${outcome}, and write to another file.`,
  );
  throw refusal;
}

/** Names where this process's result goes, and the inputs that are known before any is read. */
export function guardOutput(path: string, namedInputs: readonly string[]): void {
  output = path === "-" ? "/dev/stdout" : path;
  refusal = undefined;
  for (const input of namedInputs) refuseIfOutput(input, Boolean(regularFile(input)?.size));
}

/** Throws if the result would go to this file. An empty one has nothing to lose: `>` makes it in a folder of inputs. */
export function checkInput(path: string): void {
  if (output !== undefined && regularFile(output)?.size) refuseIfOutput(path, true);
}

/** Throws if the result would go to any file that was asked for so far. */
export function checkOutput(): void {
  if (refusal !== undefined) throw refusal;
}
