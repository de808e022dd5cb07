// The program of the process that reads the host's disks. Each request and each reply is a line of JSON on descriptor 3.
import { readSync, writeFileSync } from "node:fs";
import { codeOf, messageOf } from "../../lib/errors.ts";
import { type FileTree, type Found, filesUnder, filesWithin } from "./files.ts";

export interface FileRequest {
  readonly top: string;
  /** Whether links are followed as if `top` were /. */
  readonly isRoot: boolean;
  readonly method: Exclude<keyof FileTree, "under">;
  readonly name: string;
  readonly maxMebibytes?: number | undefined;
}

export type FileReply =
  | { readonly value: unknown; readonly problem?: undefined }
  | {
      readonly problem: NonNullable<Found<unknown>["problem"]>;
      readonly message: string;
      readonly code: string | undefined;
    };

const PARENT = 3;

function answer({ top, isRoot, method, name, maxMebibytes }: FileRequest): FileReply {
  const tree = isRoot ? filesWithin(top) : filesUnder(top);
  if (method === "path") return { value: tree.path(name) };
  const { value, problem, error } = tree[method](name, maxMebibytes);
  return problem === undefined ? { value } : { problem, message: messageOf(error), code: codeOf(error) };
}

const chunk = Buffer.allocUnsafe(4096);
writeFileSync(PARENT, "{}\n");
let request = Buffer.alloc(0);
for (let length = readSync(PARENT, chunk); length > 0; length = readSync(PARENT, chunk)) {
  request = Buffer.concat([request, chunk.subarray(0, length)]);
  if (request.at(-1) !== 0x0a) continue;
  writeFileSync(PARENT, `${JSON.stringify(answer(JSON.parse(request.toString())))}\n`);
  request = Buffer.alloc(0);
}
process.exit();
