// Finds the Kubernetes objects in files, folders and standard input, and hands each to the reader of its kind.
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { ZodType } from "zod";
import { InputError, messageOf } from "../../lib/errors.ts";
import { MEBIBYTE, readAndParse } from "../../lib/input/document.ts";
import { formatPath, mistakesIn } from "../../lib/input/issues.ts";
import { type Parsed, ParseError } from "../../lib/input/parsed.ts";
import { lineFinder, readBytes, readStandardInput } from "../../lib/input/text.ts";
import { parseYamlStream } from "../../lib/input/yaml-stream.ts";
import { formatNumber, printable } from "../../lib/text.ts";
import { readIngress } from "./kinds/ingress.ts";
import { readConfigMap, readProxyConfiguration } from "./kinds/kube-proxy.ts";
import { readService } from "./kinds/service.ts";
import { POD_SPEC_PATHS, readWorkload } from "./kinds/workload.ts";
import type { ManifestObject, Manifests } from "./model.ts";

type KeyPath = readonly PropertyKey[];
type Reader = (source: ManifestObject, into: Manifests) => void;

const LIMITS = { what: "manifest", maxBytes: 64 * MEBIBYTE };
const MOST_OPENINGS = 50_000;
const STANDARD_INPUT = "-";

/** By API group and kind, since others use the same names: Knative has a Service. */
const READERS: ReadonlyMap<string, Reader> = new Map([
  ["/Service", readService],
  ["/ConfigMap", readConfigMap],
  ["networking.k8s.io/Ingress", readIngress],
  ["kubeproxy.config.k8s.io/KubeProxyConfiguration", readProxyConfiguration],
  ...[...POD_SPEC_PATHS].map(([kind, path]): [string, Reader] => [
    kind,
    (source, into) => readWorkload(source, path, into),
  ]),
]);
const KINDS = new Set([...READERS.keys()].map((key) => lettersOf(key.split("/")[1] ?? "")));
const BUILT_IN_GROUPS = ["", "apps", "batch", "extensions", "networking.k8s.io"];

/** Every operand must hold an object: an empty one is mostly what a failed command left. */
export async function readManifests(operands: readonly string[], defaultNamespace: string): Promise<Manifests> {
  const into: Manifests = { objectCount: 0, openings: [], services: [], pods: [], ingresses: [], proxyConfigs: [] };
  for (const operand of new Set(operands)) {
    const before = into.objectCount;
    const isPiped = operand === STANDARD_INPUT;
    const read: typeof readBytes = isPiped ? (_path, maxBytes) => readStandardInput(maxBytes) : readBytes;
    for (const file of isPiped ? [operand] : await filesOf(operand)) {
      await readAndParse(file, LIMITS, (text) => readText(file, text, defaultNamespace, into), read);
    }
    if (into.objectCount === before) {
      throw new InputError(`${isPiped ? "Standard input" : printable(operand)} holds no Kubernetes object.`);
    }
  }
  return into;
}

/** A folder's YAML and JSON files, at any depth. Hidden ones are left out, and a link to a folder is not followed. */
async function filesOf(path: string): Promise<string[]> {
  // A path that is missing or unreadable is reported when it is read.
  if (!(await stat(path).catch(() => undefined))?.isDirectory()) return [path];
  const entries = await readdir(path, { withFileTypes: true }).catch((error) => {
    throw new InputError(printable(`Cannot list ${path}: ${messageOf(error)}`));
  });
  const files: string[][] = [];
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (entry.name.startsWith(".")) continue;
    if (entry.isDirectory()) files.push(await filesOf(join(path, entry.name)));
    else if (/\.(ya?ml|json)$/i.test(entry.name)) files.push([join(path, entry.name)]);
  }
  return files.flat();
}

function readText(file: string, text: string, defaultNamespace: string, into: Manifests): void {
  const lineAt = lineFinder(text);

  function sourceAt({ value, offsetOf }: Parsed, root: KeyPath, kind: string): ManifestObject {
    const at = (path: KeyPath): unknown => valueAt(value, [...root, ...path]);
    return {
      kind,
      defaultNamespace,
      at,
      read<T>(schema: ZodType<T>, path: KeyPath = []): T {
        const result = schema.safeParse(at(path), { reportInput: true });
        if (result.success) return result.data;
        const [mistake = { path: [], text: "is not valid" }] = mistakesIn(result.error.issues, schema, false);
        const keys = [...path, ...mistake.path];
        throw new ParseError(`${kind} ${formatPath(keys)}: ${mistake.text}`, offsetOf([...root, ...keys]));
      },
      placeOf(path, within) {
        const offset = offsetOf([...root, ...path]);
        const inner = at(path);
        // Only in a literal block scalar are the value's lines also the file's lines.
        const isBlock = within !== undefined && typeof inner === "string" && /: +\|/.test(restOfLine(text, offset));
        const below = isBlock ? inner.split("\n").findIndex((line) => within.test(line)) + 1 : 0;
        return { file, line: lineAt(offset) + below };
      },
    };
  }

  /** The API leaves the kind out of the items of a list such as ServiceList. */
  function visit(document: Parsed, root: KeyPath, listed: Partial<Record<"apiVersion" | "kind", unknown>> = {}): void {
    const value = valueAt(document.value, root);
    const refusal = (why: string, ...keys: KeyPath): ParseError =>
      new ParseError(why, document.offsetOf([...root, ...keys]));
    if (typeof value !== "object" || value === null) return;
    if (Array.isArray(value)) {
      for (const index of value.keys()) visit(document, [...root, index], listed);
      return;
    }
    const { apiVersion = listed.apiVersion, kind = listed.kind, metadata, items } = value as Record<string, unknown>;
    if (typeof kind !== "string" || kind === "") {
      if (apiVersion !== undefined && metadata !== undefined) throw refusal("an object has no kind");
      return;
    }
    if (kind.endsWith("List") && items !== undefined) {
      visit(document, [...root, "items"], kind === "List" ? {} : { apiVersion, kind: kind.slice(0, -"List".length) });
      return;
    }
    if (/\{\{|\$\{/.test(`${kind}${apiVersion}`)) throw refusal("it is a template that was never rendered", "kind");
    const group = typeof apiVersion === "string" ? (/^(.*)\//.exec(apiVersion)?.[1] ?? "") : undefined;
    const reader = READERS.get(`${group}/${kind}`);
    if (reader === undefined && KINDS.has(lettersOf(kind)) && BUILT_IN_GROUPS.includes(group ?? "")) {
      const cause = group === undefined ? "has no apiVersion" : "is not a kind of that apiVersion";
      throw refusal(`${kind} ${cause}`, "kind");
    }
    if (group === undefined) return;
    into.objectCount++;
    reader?.(sourceAt(document, root, kind), into);
    if (into.openings.length > MOST_OPENINGS) throw refusal(`over ${formatNumber(MOST_OPENINGS)} ports would open`);
  }

  parseYamlStream(text, (document) => visit(document, []));
}

/** A kind's letters in lower case, so that a mistyped kind is still recognized. */
function lettersOf(kind: string): string {
  return kind
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[^a-z]/g, "");
}

function valueAt(value: unknown, path: KeyPath): unknown {
  return path.reduce((parent: unknown, key) => Reflect.get(Object(parent), key), value);
}

function restOfLine(text: string, offset: number): string {
  return text.slice(offset, text.indexOf("\n", offset));
}
