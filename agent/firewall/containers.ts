// The interfaces that the node's own containers come in by, including those that it will have tomorrow.
import { LINK_FORMS } from "../../collectors/network/container-links.ts";
import type { NetworkInterface } from "../../collectors/network/facts.ts";
import { SERVICE_DEVICES } from "../../collectors/network/link.ts";
import { matchesGlob } from "../policy/glob.ts";
import { arrivesOn, isDevicePattern, match, meta, oneOf, type Piece, quoted } from "../what-if/nft.ts";

/** Links of one of `kinds` that `pattern` matches, but for the external ones in `except`. */
interface Presumed {
  readonly pattern: string;
  readonly kinds: readonly string[];
  readonly except: readonly string[];
}

const isDeviceName = (name: string): boolean => isDevicePattern(name) && !name.endsWith("*");

/** A pattern is not used if it takes in an external link that no rule can name. */
function presumedLinks(entrances: readonly NetworkInterface[], inner: readonly NetworkInterface[]): Presumed[] {
  const external = entrances.flatMap(({ name, zone }) => (zone === "external" ? name : [])).sort();
  return LINK_FORMS.filter(({ sign }) => sign === undefined || inner.some(({ name }) => sign.test(name)))
    .flatMap(({ later = [], kinds }) =>
      later.map((pattern) => ({ pattern, kinds, except: external.filter((name) => matchesGlob(pattern, name)) })),
    )
    .filter(({ pattern, except }) => except.every((name) => name !== pattern && isDeviceName(name)));
}

/** The matches of each rule that lets containers in. */
export function containerArrivals(interfaces: readonly NetworkInterface[]): Piece[][] {
  const bridges = new Set(interfaces.flatMap(({ name, kind }) => (kind === "bridge" ? name : [])));
  // A bridge's port hands its packets to the bridge.
  const entrances = interfaces.filter(({ master }) => master === undefined || !bridges.has(master));
  const isInner = ({ zone }: NetworkInterface): boolean => zone === "container";
  const presumed = presumedLinks(entrances, interfaces.filter(isInner));
  // A container's link has no kind only where the kind could not be read.
  const isPresumed = ({ name, kind }: NetworkInterface): boolean =>
    presumed.some(({ pattern, kinds }) => matchesGlob(pattern, name) && (kind === undefined || kinds.includes(kind)));
  const names = entrances
    .filter(
      (link) => isInner(link) && link.kind !== "dummy" && !SERVICE_DEVICES.includes(link.name) && !isPresumed(link),
    )
    .map(({ name }) => name)
    .filter(isDeviceName);
  return [
    ...names.sort().map((name) => [arrivesOn(name)]),
    ...presumed.map(({ pattern, kinds, except }) => [
      arrivesOn(pattern),
      ...except.map((name) => arrivesOn(name, "!=")),
      match(meta("iifkind"), "==", oneOf(kinds.map(quoted))),
    ]),
  ];
}
