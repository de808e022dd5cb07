import { messageOf } from "../../../lib/errors.ts";
import { asList, isObject, type Json, type JsonObject } from "../../../lib/ruleset/nft/json.ts";
import type { TableOutline } from "../kernel/nf-tables.ts";
import { parseDevices } from "./nft-text.ts";
import { cutShort, type RunTool, ToolError } from "./tool.ts";

/** nft joins its arguments and parses them as a script, so a name that someone else chose must not end a command. */
function safe(name: string): string {
  if (/^[a-zA-Z_.][\w./-]*$/.test(name)) return name;
  throw new ToolError(
    "broken",
    `nft cannot list ${JSON.stringify(name)} by name. Rename it with letters, digits and dashes.`,
  );
}

/**
 * Less counters and timers, so that unchanged rules give the same text. One run lists one thing: given several chains
 * or sets, nft 1.0.6 finds only the last.
 */
async function list(run: RunTool, what: string, terse = false): Promise<string> {
  const { stdout } = await run("nft", "--json", "--stateless", ...(terse ? ["--terse"] : []), `list ${what}`);
  if (!stdout.endsWith("]}\n")) throw cutShort("nft", "its JSON stops short");
  return stdout.slice(0, -1).replace(/"(packets|bytes|expires|used)": \d+/g, '"$1": 0');
}

function listPiece(run: RunTool, table: TableOutline, kind: string, name: string): Promise<string> {
  return list(run, `${kind} ${table.family} ${safe(table.name)} ${safe(name)}`);
}

export function objectsOf(document: string): { [kind: string]: Json | undefined }[] {
  const parsed = JSON.parse(document) as Json;
  return asList(isObject(parsed) ? parsed.nftables : []).filter(isObject);
}

/** nft 1.0.6 garbles the JSON of a table that has one flag, but lists its chains and sets soundly. */
async function listInPieces(run: RunTool, table: TableOutline, only?: readonly string[]): Promise<string[]> {
  const documents: string[] = [];
  for (const kind of ["set", "map", "limit", "quota", ...(only === undefined ? ["chain"] : [])]) {
    for (const { [kind]: piece } of objectsOf(await list(run, `${kind}s ${table.family}`, true))) {
      if (isObject(piece) && piece.table === table.name)
        documents.push(await listPiece(run, table, kind, String(piece.name)));
    }
  }
  for (const chain of only ?? []) documents.push(await listPiece(run, table, "chain", chain));
  return documents;
}

function filtered(document: string, keep: (kind: string, body: JsonObject) => boolean): string {
  const nftables = objectsOf(document).filter((object) =>
    Object.entries(object).some(([kind, body]) => isObject(body) && keep(kind, body)),
  );
  return JSON.stringify({ nftables });
}

/** A table that is called after a keyword of nft's cannot be named, and is picked out of the whole rule set. */
async function listTable(run: RunTool, table: TableOutline, terse: boolean): Promise<string[]> {
  try {
    return [await list(run, `table ${table.family} ${safe(table.name)}`, terse)];
  } catch (error) {
    if (table.hasFlags) return listInPieces(run, table);
    if (!/syntax error|by name/.test(messageOf(error))) throw error;
    const isOurs = (kind: string, body: JsonObject): boolean =>
      body.family === table.family && (kind === "table" ? body.name : body.table) === table.name;
    return [filtered(await list(run, "ruleset", terse), isOurs)];
  }
}

/** Some versions leave an ingress chain's devices out of the JSON. */
async function withDevices(run: RunTool, document: string): Promise<string> {
  if (!/"hook": "(in|e)gress"/.test(document)) return document;
  const devices = parseDevices((await run("nft", "list chains")).stdout);
  const nftables = objectsOf(document).map((object) => {
    const { chain } = object;
    const dev = isObject(chain) && devices.get(`${chain.family} ${chain.table} ${chain.name}`);
    return dev ? { chain: { ...chain, dev } } : object;
  });
  return JSON.stringify({ nftables });
}

interface Wanted {
  /** Less the elements of named sets. */
  readonly terse?: boolean;
  /** Of its chains, just these. */
  readonly only?: readonly string[] | undefined;
}

export async function dumpNftTable(
  run: RunTool,
  table: TableOutline,
  { terse = false, only }: Wanted = {},
): Promise<string[]> {
  const isWanted = (kind: string, { name, chain }: JsonObject): boolean =>
    (kind !== "chain" && kind !== "rule") || only?.includes(String(kind === "chain" ? name : chain)) === true;
  const documents = await listTable(run, table, terse);
  return Promise.all(documents.map((document) => withDevices(run, only ? filtered(document, isWanted) : document)));
}

/** One run for each chain. It lists the whole table if a chain cannot be named, as one called after a keyword cannot. */
export function dumpNftChains(run: RunTool, table: TableOutline, only: readonly string[]): Promise<string[]> {
  return listInPieces(run, table, only).catch(() => dumpNftTable(run, table, { only }));
}
