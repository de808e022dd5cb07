// The last page of metrics says which findings have a series. On disk it says so to the next run as well.

import { readFileSync, statSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { attempt } from "../../lib/attempt.ts";
import { writeOutputFile } from "./write.ts";

export interface PagePlaces {
  readonly output?: string;
  readonly outputFile?: string | undefined;
  readonly stateDirectory?: string | undefined;
}

export interface LastPage {
  findingIds(): ReadonlySet<string>;
  replace(page: string): Promise<void>;
}

const FINDING_SERIES = /(?<=^portscope_finding_info\{id=)"(?:[^"\\\n]|\\["\\n])*"/gm;

const idsOn = (page: string): Set<string> => new Set(page.match(FINDING_SERIES)?.map((id) => JSON.parse(id)));

// Neither a failed read nor a failed write may cost the page: a finding that loses its series alerts from the totals.
function idsIn(path: string | undefined): Set<string> {
  return (
    attempt(() => idsOn(path !== undefined && statSync(path).isFile() ? readFileSync(path, "utf8") : "")) ?? new Set()
  );
}

async function save(path: string, page: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await writeOutputFile(path, [page], "private");
}

export function recallLastPage({ output, outputFile, stateDirectory }: PagePlaces): LastPage {
  const textfile = output === "prometheus" ? outputFile : undefined;
  const copy = textfile === undefined && stateDirectory ? join(stateDirectory, "last-page.prom") : undefined;
  let ids = idsIn(textfile ?? copy);
  return {
    findingIds: () => ids,
    async replace(page: string): Promise<void> {
      const before = ids;
      ids = idsOn(page);
      const isSame = ids.size === before.size && [...ids].every((id) => before.has(id));
      if (copy !== undefined && !isSame) await save(copy, page).catch(() => {});
    },
  };
}
