// The node's rules as they would be after nft or iptables-restore had read some files.
import { mkdtempSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Facts } from "../../collectors/facts.ts";
import { InputError } from "../../lib/errors.ts";
import { MEBIBYTE, readAndParse } from "../../lib/input/document.ts";
import { readBytes, readStandardInput } from "../../lib/input/text.ts";
import type { NetfilterFacts, TableFacts } from "../../lib/ruleset/facts.ts";
import { printInIptablesTable } from "../../lib/ruleset/iptables/print.ts";
import { printable } from "../../lib/text.ts";
import { inNewNamespace } from "./namespace.ts";
import { digestOf, keyOf, type Outline } from "./rehearsal/protocol.ts";
import { Unknowable } from "./unknowable.ts";

/** In the order in which they are loaded. */
export const RULE_TOOLS = ["nft", "iptables", "ip6tables"] as const;
type RuleTool = (typeof RULE_TOOLS)[number];

export interface RuleFile {
  readonly tool: RuleTool;
  readonly path: string;
  /** The tool gets these, so that it refuses what it would refuse for real. */
  readonly bytes: Buffer;
  readonly text: string;
}

export interface Loading {
  readonly files: readonly RuleFile[];
  readonly noflush: boolean;
  /** This machine's iptables may then have another back end than the node's. */
  readonly isElsewhere: boolean;
}

const MOST_LINES = 30;
/** iptables takes this in a rule too, and runs the program that it names. A namespace would not hold that program. */
const MODPROBE = /(^|\s)(-[46cfnvx]*M|--modp|--mod(?=[\s=]))/;

export async function readRuleFile(tool: RuleTool, path: string): Promise<RuleFile> {
  let bytes: Buffer | undefined;
  const read = async (_: string, limit: number): Promise<Buffer | undefined> => {
    bytes = await (path === "-" ? readStandardInput(limit) : readBytes(path, limit));
    return bytes;
  };
  const text = await readAndParse(path, { what: "rules", maxBytes: 256 * MEBIBYTE }, (decoded) => decoded, read);
  const unquoted = (line: string): string => line.replace(/^#.*|--comment "[^"\\]*"/g, "").replace(/["\\]/g, "");
  const line = tool === "nft" ? -1 : text.split("\n").findIndex((one) => MODPROBE.test(unquoted(one)));
  if (line >= 0)
    throw new InputError(`${printable(path)}:${line + 1}: plan runs no program that a file names, as --modprobe does.`);
  return { tool, path, bytes: bytes ?? Buffer.alloc(0), text };
}

function restoreText({ name, chains }: TableFacts): string {
  const heads = chains.map((chain) => `:${chain.name} ${chain.policy?.toUpperCase() ?? "-"} [0:0]`);
  const rules = chains.flatMap((chain) => chain.rules.map((rule) => printInIptablesTable(chain.name, rule)));
  return [`*${name}`, ...heads, ...rules, "COMMIT\n"].join("\n");
}

function commandFor(tool: RuleTool, { noflush, isElsewhere }: Loading, { tables }: NetfilterFacts): string[] {
  if (tool === "nft") return ["nft", "-f"];
  const rulesIn = (dialect: TableFacts["dialect"]): number =>
    tables
      .flatMap((table) => (table.dialect === dialect ? table.chains : []))
      .reduce((sum, { rules }) => sum + rules.length, 0);
  const backEnd = !isElsewhere ? "" : rulesIn("iptables-legacy") > rulesIn("iptables-nft") ? "-legacy" : "-nft";
  return [`${tool}${backEnd}-restore`, ...(noflush ? ["--noflush"] : [])];
}

function outlineOf(table: TableFacts): Outline {
  const { dialect, family, name, chains } = table;
  return { dialect, family, name, digest: digestOf(table), chains: chains.map((chain) => chain.name) };
}

function refusalText(refusal: string, files: readonly RuleFile[]): string {
  const odd = files.find(
    ({ bytes, text }) => bytes.includes("\r") || bytes.toString().startsWith("\uFEFF") || (bytes.includes(0) && text),
  );
  const hint = odd
    ? [`${odd.path} has Windows line ends or a byte-order mark, or is in UTF-16. The tool takes none of these.`]
    : [];
  return [...refusal.replaceAll("\t", " ").split("\n").slice(0, MOST_LINES), ...hint].map(printable).join("\n");
}

/** Throws an InputError if a file would be refused, and `Unknowable` if the result would be a guess. */
export async function withRuleFiles(facts: Facts, loading: Loading): Promise<Facts> {
  const { netfilter, network, rulecopy: copy = { tables: [], ipsets: [] } } = facts;
  if (netfilter === undefined || network === undefined)
    throw new Unknowable("The node's rules and interfaces were not read, so the change cannot be tried on them.");
  const { files } = loading;
  // nft cannot touch legacy tables.
  const isRebuilt = ({ dialect }: TableFacts): boolean =>
    dialect !== "iptables-legacy" || files.some(({ tool }) => tool !== "nft");
  const rebuilt = netfilter.tables.filter(isRebuilt);
  const folder = mkdtempSync(join(tmpdir(), "portscope-"));
  /** nft looks for an include beside its file. What came from a pipe cannot be read again. */
  function pathFor({ tool, path, bytes }: RuleFile): string {
    if (!/^(-|\/(dev|proc)\/)/.test(path) && statSync(path).isFile()) return path;
    writeFileSync(join(folder, tool), bytes);
    return join(folder, tool);
  }
  try {
    symlinkSync("/proc/self", join(folder, "1"));
    const reply = await inNewNamespace({
      procfs: folder,
      network: { ...network, routes: network.routes.filter(({ type }) => type === "local"), routeBlocks: [] },
      copy,
      outlines: rebuilt.map(outlineOf),
      legacy: rebuilt
        .filter(({ dialect }) => dialect === "iptables-legacy")
        .map((table) => [`${table.family}tables-legacy-restore`, restoreText(table)]),
      commands: files.map((file) => [...commandFor(file.tool, loading, netfilter), pathFor(file)]),
      namesHandles: files.some(({ tool, text }) => tool === "nft" && /\b(handle|position|include)\b/.test(text)),
    });
    if ("unknown" in reply) throw new Unknowable(reply.unknown);
    if ("refusal" in reply) {
      const named = files.reduce((text, { tool, path }) => text.replaceAll(join(folder, tool), path), reply.refusal);
      const said = refusalText(named, files);
      if (reply.isCertain) throw new InputError(`The change would be refused:\n${said}`);
      const doubt = "The change was refused in the copy of the node, which has no network, and may not be on the node.";
      throw new Unknowable([doubt, ...reply.flaws, said].join("\n"));
    }
    const own = new Map(netfilter.tables.map((table) => [keyOf(table), table]));
    const tables = reply.tables.flatMap((table) => (typeof table === "string" ? (own.get(table) ?? []) : table));
    const ipsets = [...new Map([...reply.ipsets, ...netfilter.ipsets].map((set) => [set.name, set])).values()];
    return {
      ...facts,
      netfilter: { tables: [...tables, ...netfilter.tables.filter((one) => !isRebuilt(one))], ipsets },
    };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
