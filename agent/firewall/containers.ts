// The interfaces that the node's own containers come in by, including those that it will have tomorrow.
import { LINK_FORMS, type LinkForm } from "../../collectors/network/container-links.ts";
import type { NetworkInterface } from "../../collectors/network/facts.ts";
import { SERVICE_DEVICES } from "../../collectors/network/link.ts";
import { matchesGlob } from "../policy/glob.ts";
import {
  arrivesOn,
  INPUT_DEVICE,
  isDevicePattern,
  masked,
  match,
  meta,
  oneOf,
  type Piece,
  quoted,
} from "../what-if/nft.ts";

/** Links of one of `kinds` that `pattern` matches, but for the external ones in `except`. */
interface Presumed {
  readonly pattern: string;
  readonly kinds: readonly string[];
  readonly except: readonly string[];
  readonly idLength: LinkForm["idLength"];
}

const isDeviceName = (name: string): boolean => isDevicePattern(name) && !name.endsWith("*");

/** A pattern is not used if it takes in an external link that no rule can name. */
function presumedLinks(entrances: readonly NetworkInterface[], inner: readonly NetworkInterface[]): Presumed[] {
  const external = entrances.flatMap(({ name, zone }) => (zone === "external" ? name : [])).sort();
  return LINK_FORMS.filter(({ sign }) => sign === undefined || inner.some(({ name }) => sign.test(name)))
    .flatMap(({ later = [], kinds, idLength }) =>
      later.map((pattern) => ({
        pattern,
        kinds,
        idLength,
        except: external.filter((name) => matchesGlob(pattern, name)),
      })),
    )
    .filter(({ pattern, except }) => except.every((name) => name !== pattern && isDeviceName(name)));
}

const LONGEST_NAME = 15;

function fitsId({ pattern, idLength }: Presumed, name: string): boolean {
  const id = name.slice(pattern.length - 1);
  return idLength === undefined || (/^[0-9a-f]+$/.test(id) && idLength[0] <= id.length && id.length <= idLength[1]);
}

/**
 * That the prefix is followed by an id of the engine's length, which starts as a hex number does. nft has no pattern for
 * this, but it can mask a name. A space is the one bit that digits, small letters and `-` all have, and a name's end lacks.
 */
function idMatches({ pattern, idLength }: Presumed): Piece[] {
  if (idLength === undefined) return [];
  const prefix = " ".repeat(pattern.length - 1);
  const compare = (mask: string, op: "==" | "!=", value: string): Piece =>
    match(masked(INPUT_DEVICE, quoted(prefix + mask)), op, quoted(prefix + value));
  const [shortest, tooLong] = [" ".repeat(idLength[0]), " ".repeat(idLength[1] + 1)];
  return [
    compare(shortest, "==", shortest),
    ...(prefix.length + tooLong.length > LONGEST_NAME ? [] : [compare(tooLong, "!=", tooLong)]),
    // By their high bits: no punctuation, none of h to o, and none of p to z.
    compare("p", "!=", " "),
    compare("x", "!=", "h"),
    compare("p", "!=", "p"),
  ];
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
    presumed.some(
      (one) => matchesGlob(one.pattern, name) && fitsId(one, name) && (kind === undefined || one.kinds.includes(kind)),
    );
  const names = entrances
    .filter(
      (link) => isInner(link) && link.kind !== "dummy" && !SERVICE_DEVICES.includes(link.name) && !isPresumed(link),
    )
    .map(({ name }) => name)
    .filter(isDeviceName);
  return [
    ...names.sort().map((name) => [arrivesOn(name)]),
    ...presumed.map((one) => [
      arrivesOn(one.pattern),
      ...one.except.map((name) => arrivesOn(name, "!=")),
      match(meta("iifkind"), "==", oneOf(one.kinds.map(quoted))),
      ...idMatches(one),
    ]),
  ];
}
