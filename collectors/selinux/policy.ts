// Finds the portcon entries of a binary policy. The layout is that of the kernel's security/selinux/ss/policydb.c.
import type { Protocol } from "../../lib/ip/protocol.ts";
import { PROTOCOL_NUMBERS } from "../../lib/ip/protocol.ts";
import { PolicyFormatError, PolicyReader } from "./policy-reader.ts";

export interface PortContext {
  /** The IP protocol number. */
  readonly protocol: number;
  readonly low: number;
  readonly high: number;
  readonly type: string;
}

export interface PortTypes {
  /** In the kernel's order: the first match counts. */
  readonly entries: readonly PortContext[];
  /** The type of a port that no entry covers. */
  readonly fallback: string | undefined;
}

const MAGIC = 0xf97cff8c;
const VERSION = { oldest: 29, groupedFilenames: 33, neverAudit: 35, newest: 35 };
const SYMBOL_TABLES = 8;
const CONSTRAINT_ON_NAMES = 5;
const PRIMARY_NAME = 1;
const EXTENDED_PERMISSIONS = 0x0700;
const INITIAL_SID_OF_PORTS = 9;

function readVersion(reader: PolicyReader): number {
  if (reader.word() !== MAGIC || reader.text(reader.word()) !== "SE Linux") {
    throw new PolicyFormatError("it is not an SELinux policy");
  }
  const version = reader.word();
  if (version < VERSION.oldest || version > VERSION.newest) {
    throw new PolicyFormatError(`its version is ${version}, and ${VERSION.oldest} to ${VERSION.newest} are understood`);
  }
  reader.skipWords(1);
  if (reader.word() !== SYMBOL_TABLES) throw new PolicyFormatError("it has unknown symbol tables");
  reader.skipWords(1);
  // Capabilities, permissive types, and types that are never audited.
  reader.repeat(version >= VERSION.neverAudit ? 3 : 2, () => reader.skipBitmap());
  return version;
}

function skipCommon(reader: PolicyReader): void {
  const nameLength = reader.word();
  reader.skipWords(2);
  const permissions = reader.word();
  reader.skip(nameLength);
  reader.repeat(permissions, () => reader.skipNamed(1));
}

function skipConstraint(reader: PolicyReader): void {
  reader.skipWords(1);
  reader.list(() => {
    const kind = reader.word();
    reader.skipWords(2);
    if (kind !== CONSTRAINT_ON_NAMES) return;
    reader.repeat(3, () => reader.skipBitmap());
    reader.skipWords(1);
  });
}

function skipClass(reader: PolicyReader): void {
  const namesLength = reader.word() + reader.word();
  reader.skipWords(2);
  const [permissions, constraints] = [reader.word(), reader.word()];
  reader.skip(namesLength);
  reader.repeat(permissions, () => reader.skipNamed(1));
  reader.repeat(constraints, () => skipConstraint(reader));
  reader.list(() => skipConstraint(reader));
  // The default user, role, range and type.
  reader.skipWords(4);
}

function skipRole(reader: PolicyReader): void {
  reader.skipNamed(2);
  reader.repeat(2, () => reader.skipBitmap());
}

function skipUser(reader: PolicyReader): void {
  reader.skipNamed(2);
  reader.skipBitmap();
  reader.skipRange();
  reader.skipLevel();
}

function skipBoolean(reader: PolicyReader): void {
  reader.skipWords(2);
  reader.skipNamed(0);
}

function skipSensitivity(reader: PolicyReader): void {
  reader.skipNamed(1);
  reader.skipLevel();
}

function skipCategory(reader: PolicyReader): void {
  reader.skipNamed(2);
}

/** Goes through all the symbol tables, and keeps the types' names. An alias shares its type's number. */
function readTypeNames(reader: PolicyReader): Map<number, string> {
  const names = new Map<number, string>();
  const readType = (): void => {
    const [nameLength, number, properties] = [reader.word(), reader.word(), reader.word()];
    reader.skipWords(1);
    const name = reader.text(nameLength);
    if (properties & PRIMARY_NAME) names.set(number, name);
  };
  const tables = [skipCommon, skipClass, skipRole, readType, skipUser, skipBoolean, skipSensitivity, skipCategory];
  for (const readSymbol of tables) {
    reader.skipWords(1);
    reader.list(() => readSymbol(reader));
  }
  return names;
}

function skipAccessRules(reader: PolicyReader): void {
  reader.list(() => {
    reader.skip(6);
    reader.skip(reader.halfWord() & EXTENDED_PERMISSIONS ? 34 : 4);
  });
}

function skipConditional(reader: PolicyReader): void {
  reader.skipWords(1);
  reader.skipWords(reader.word() * 2);
  reader.repeat(2, () => skipAccessRules(reader));
}

function skipGroupedFilenameRule(reader: PolicyReader): void {
  reader.skipNamed(2);
  reader.list(() => {
    reader.skipBitmap();
    reader.skipWords(1);
  });
}

function skipRules(reader: PolicyReader, version: number): void {
  skipAccessRules(reader);
  reader.list(() => skipConditional(reader));
  // Role transitions, then allowed role changes.
  reader.skipWords(reader.word() * 4);
  reader.skipWords(reader.word() * 2);
  reader.list(() => (version >= VERSION.groupedFilenames ? skipGroupedFilenameRule(reader) : reader.skipNamed(4)));
}

/** Throws PolicyFormatError on anything unexpected: no type is better than a wrong one. */
export function parsePortTypes(bytes: Buffer): PortTypes {
  const reader = new PolicyReader(bytes);
  const version = readVersion(reader);
  const names = readTypeNames(reader);
  skipRules(reader, version);

  const readContextType = (): string => {
    reader.skipWords(2);
    const type = names.get(reader.word());
    if (type === undefined) throw new PolicyFormatError("a context in it has no known type");
    reader.skipRange();
    return type;
  };
  const initialTypes = new Map<number, string>();
  reader.list(() => initialTypes.set(reader.word(), readContextType()));
  // File systems, with two contexts each.
  reader.list(() => {
    reader.skipNamed(0);
    reader.repeat(2, readContextType);
  });
  const entries: PortContext[] = [];
  reader.list(() => {
    const [protocol, low, high] = [reader.word(), reader.word(), reader.word()];
    if (protocol > 255 || low > high || high > 65535) throw new PolicyFormatError("it holds a malformed port range");
    entries.push({ protocol, low, high, type: readContextType() });
  });
  return { entries, fallback: initialTypes.get(INITIAL_SID_OF_PORTS) };
}

export function portTypeOf({ entries, fallback }: PortTypes, protocol: Protocol, port: number): string | undefined {
  const number = PROTOCOL_NUMBERS[protocol];
  return (
    entries.find((entry) => entry.protocol === number && entry.low <= port && port <= entry.high)?.type ?? fallback
  );
}
