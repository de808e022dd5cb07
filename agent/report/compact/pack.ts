// Writes format 2, in which whatever recurs stands once in `shared`. docs/reports.md describes it.
import { entryOf, memoized } from "../../../lib/memoize.ts";
import { idAt, listReport } from "../listing.ts";
import type { Finding, FindingGroup, GroupedReport, Port, PortGroup } from "../model.ts";
import { fixText } from "../steps.ts";
import { mapTexts } from "./texts.ts";

/** Shorter JSON than this is written in place. */
const LEAST_SHARED_LENGTH = 24;
const LONG_LIST = 32;
/** A reader checks an entry as it stands, so these take no holes. */
const FIXED = /^(rule|severity|protocol|addresses|kind|evidence|exposure|reach|indirect|receivers|portSeverities)$/;
const takesHoles = (key: string): boolean => !FIXED.test(key);
const isWord = (name = ""): boolean => /^[\w.-]{3,256}$/.test(name);
const NETWORK = String.raw`\d+\.\d+\.\d+\.\d+/\d+|[\da-f]{1,4}:[\da-f:]*/\d+`;
/** A list of networks, or the line of a policy's entry. */
const PARTICULARS = String.raw`\b(?:${NETWORK})(?:, (?:${NETWORK}))*|(?<=\.[a-z]+:)\d+`;

type Item = (Port | Finding) & { readonly entry?: number; readonly width?: number; readonly portEnd?: number };

function commonEnding(a: readonly string[], b: readonly string[]): number {
  let length = 0;
  while (length < a.length && a[a.length - 1 - length] === b[b.length - 1 - length]) length++;
  return length;
}

/** The members of a report as JSON, without the braces: a list to a line, and `shared` last. */
export function packedMembers(report: Partial<GroupedReport>): string {
  const shared = new Map<string, number>();
  const packed = new Map<object, string>();
  const longLists: { list: readonly string[]; index: number }[] = [];

  const indexOf = (json: string): number => entryOf(shared, json, () => shared.size);
  const share = (json: string): string => (json.length < LEAST_SHARED_LENGTH ? json : `{"$":${indexOf(json)}}`);

  /** Ports that one block list guards may each have a few exceptions of their own before it. */
  function packLongList(list: readonly string[]): string {
    for (const earlier of longLists) {
      const length = commonEnding(list, earlier.list);
      if (length < LONG_LIST) continue;
      const [first, from] = [list.slice(0, list.length - length), earlier.list.length - length];
      if (first.length === 0 && from === 0) return `{"$":${earlier.index}}`;
      return share(`{"first":${JSON.stringify(first)},"$":${earlier.index},"from":${from}}`);
    }
    const index = indexOf(JSON.stringify(list));
    longLists.push({ list, index });
    return `{"$":${index}}`;
  }

  function packMembers(value: object): string {
    if (Array.isArray(value)) return `[${value.map(pack)}]`;
    const members = Object.entries(value).filter(([, member]) => member !== undefined);
    return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${pack(member)}`)}}`;
  }

  function pack(value: unknown): string {
    if (typeof value !== "object" || value === null) {
      const json = JSON.stringify(value) ?? "null";
      return json.length < 4 * LEAST_SHARED_LENGTH ? json : share(json);
    }
    return entryOf(packed, value, () => {
      const isTexts = Array.isArray(value) && value.every((item) => typeof item === "string");
      if (!isTexts) return share(packMembers(value));
      return value.length < LONG_LIST ? share(JSON.stringify(value)) : packLongList(value);
    });
  }

  const withoutBraces = mapTexts((text) => (text.includes("{{") ? "" : text), new Set());
  /** The format has no escape, so whatever could be mistaken for a hole is written in place. */
  const hasBraces = (value: object): boolean => withoutBraces(value) !== value;
  const { ports = [], findings = [] } = report;
  const byId = new Map(findings.map((finding) => [finding.id, finding]));

  function enterPorts(whole: PortGroup): PortGroup & { entry?: number } {
    if (!whole.numbers || whole.portEnd !== undefined || hasBraces(whole)) return whole;
    const findings = whole.findings?.flatMap((id) => byId.get(id) ?? []).map((finding) => idAt(finding, "{{0}}"));
    return { ...whole, entry: indexOf(packMembers({ ...whole, port: 0, numbers: undefined, findings })) };
  }

  function enterFindings(whole: FindingGroup): FindingGroup & { entry?: number; width?: number } {
    if (!whole.group || hasBraces(whole)) return whole;
    const message = whole.group.message.join(`${whole.protocol}/{{0}}${whole.group.width ? "-{{1}}" : ""}`);
    const pattern = { ...whole, id: idAt(whole, "{{0}}"), port: 0, message, fix: fixText(whole.steps) };
    return { ...whole, entry: indexOf(packMembers({ ...pattern, group: undefined })), width: whole.group.width };
  }

  const finderOf = memoized(
    (names: string) =>
      new RegExp(`(?<=portscope_)[0-9a-f]{6,64}|${names || "(?!)"}|(${PARTICULARS})|\\b(\\d+)\\b`, "g"),
  );
  const [seenInPorts, seenInFindings] = [new Set<string>(), new Set<string>()];

  /**
   * Outside a group, the words are the owner's names, the end of a generated table's name, and the particulars that no
   * earlier item had. One that recurs is cheaper in the shared text.
   */
  function packItem(item: Item): string {
    const { port = 0, entry, width, owner = {} } = item;
    if (entry !== undefined) return `{"$":${entry},"port":${port},"words":[${width ? `"${port + width}"` : ""}]}`;
    if (port === 0 || item.portEnd !== undefined || hasBraces(item)) return packMembers(item);
    const names = [owner.service, owner.workload, owner.pod, owner.container, owner.namespace].filter(isWord).join("|");
    const finder = finderOf(names.replaceAll(".", "\\."));
    const [words, seen] = [[`${port}`], "rule" in item ? seenInFindings : seenInPorts];
    const holeFor = (word: string, particular?: string, number?: string): string => {
      if (number !== undefined) return number === words[0] ? "{{0}}" : word;
      if (!words.includes(word) && words.length < 10 && !seen.has(word)) words.push(word);
      if (particular !== undefined) seen.add(word);
      return words.includes(word) ? `{{${words.indexOf(word)}}}` : word;
    };
    const pattern = mapTexts((text) => text.replace(finder, holeFor), new Set(), takesHoles)({ ...item, port: 0 });
    return `{"$":${indexOf(packMembers(pattern as object))},"port":${port},"words":${JSON.stringify(words.slice(1))}}`;
  }

  const entered = { ...report, ports: ports.map(enterPorts), findings: findings.map(enterFindings) };
  const members = Object.entries(listReport(entered as GroupedReport)).flatMap(([key, value]) => {
    const packOne = key === "ports" || key === "findings" ? packItem : packMembers;
    const json = Array.isArray(value) ? `[${value.map(packOne)}]` : JSON.stringify(value);
    return json === undefined ? [] : `"${key}":${json}`;
  });
  return [...members, `"shared":[\n${[...shared.keys()].join(",\n")}\n]`].join(",\n");
}
