// Reads a policy file and those that it includes.
import { statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative } from "node:path";
import type * as z from "zod";
import { InputError } from "../../lib/errors.ts";
import { type LocatedDocument, MEBIBYTE, readLocatedDocument } from "../../lib/input/document.ts";
import { escapeInvisible } from "../../lib/text.ts";
import { policySchema } from "./schema.ts";

/** For all the files together. */
const MAX_POLICY_BYTES = 4 * MEBIBYTE;
const MOST_FILES = 500;

export interface Part extends LocatedDocument<z.output<ReturnType<typeof policySchema>>> {
  readonly path: string;
  /** As seen from the first file's folder. */
  readonly name: string;
  /** The files that it includes, directly or through others. */
  readonly includes: Set<Part>;
}

function statusOf(path: string): { identity: string; size: number; isFile: boolean } {
  try {
    const status = statSync(path, { bigint: true });
    return { identity: `${status.dev} ${status.ino}`, size: Number(status.size), isFile: status.isFile() };
  } catch {
    // The error is reported when the file is read.
    return { identity: path, size: 0, isFile: true };
  }
}

/** Each file comes once, and before those that it includes. `onFile` is called for each before it is read. */
export async function readParts(
  first: string,
  ruleNames: readonly string[],
  onFile?: (path: string) => void,
): Promise<Part[]> {
  const [firstSchema, includedSchema] = [policySchema(ruleNames), policySchema(ruleNames, true)];
  const options = { what: "policy", maxBytes: MAX_POLICY_BYTES, format: "yaml", scalarsAsText: true } as const;
  const parts = new Map<string, Part>();
  let bytes = 0;

  async function read(path: string, chain: readonly Part[], namedAt?: string): Promise<Part> {
    onFile?.(path);
    const refusal = (cause: string): InputError => new InputError(escapeInvisible(`${namedAt}: include: ${cause}`));
    const { identity, size, isFile } = statusOf(path);
    const known = parts.get(identity);
    if (known && chain.includes(known)) {
      const cycle = [...chain.slice(chain.indexOf(known)), known].map(({ name }) => name);
      throw refusal(`these files include each other in a cycle: ${cycle.join(" -> ")}`);
    }
    if (known) return known;
    bytes += size;
    if (namedAt !== undefined) {
      // A pipe would hang the agent's reload.
      if (!isFile) throw refusal(`${path} is not a file`);
      if (bytes > MAX_POLICY_BYTES) throw refusal(`with ${path}, the policy is larger than the limit of 4 MiB`);
      if (parts.size === MOST_FILES) throw refusal(`a policy may have ${MOST_FILES} files at most`);
    }
    const document = await readLocatedDocument(path, namedAt ? includedSchema : firstSchema, options).catch((error) => {
      if (namedAt === undefined || !(error instanceof InputError)) throw error;
      throw new InputError(`${error.message}\n${escapeInvisible(namedAt)} includes that file.`);
    });
    const part: Part = {
      ...document,
      path,
      name: namedAt ? relative(dirname(first), path) : basename(path),
      includes: new Set(),
    };
    parts.set(identity, part);
    for (const [index, written] of (part.value.include ?? []).entries()) {
      const place = `${path}:${part.lineOf(["include", index])}`;
      if (/[*?]|^\w+:\/\//.test(written)) {
        throw new InputError(escapeInvisible(`${place}: include: ${written} is a pattern or a URL. Name each file.`));
      }
      // Links are not resolved: a ConfigMap's files are links into a folder that each update replaces.
      const target = isAbsolute(written) ? written : join(dirname(path), written);
      const included = await read(target, [...chain, part], place);
      for (const other of [included, ...included.includes]) part.includes.add(other);
    }
    return part;
  }

  await read(first, []);
  return [...parts.values()];
}
