// Two things that a UDP port's number alone gets wrong.
import { basename } from "node:path";
import { entryOf } from "../../../lib/memoize.ts";
import type { ExposedPort } from "../../exposure/types.ts";
import { ownerName } from "../../report/describe.ts";
import type { Owner } from "../../report/model.ts";

/** This many ports in a row, or every other one as RTP takes them, are a range. */
const RUN_LENGTH = 4;
const NEIGHBOURS = [-1, 1, -2, 2, -3, 3, -4, 4, -6, 6];

/** A program that only ever serves UDP has chosen its port, even one in the range from which the kernel gives them out. */
function isUdpServer({ owner }: ExposedPort): boolean {
  return [owner.process, basename(owner.exe ?? "")].includes("memcached");
}

/** Gives each port with `ephemeral` taken from a known server, and with `inRun` if its owner holds the ports around it. */
export function withUdpRoles(ports: readonly ExposedPort[]): (ExposedPort & { readonly inRun?: true })[] {
  const byName = new Map<string, Set<number>>();
  const byOwner = new Map<Owner, Map<string, Set<number>>>();
  const numbersOf = ({ kind, owner }: ExposedPort): Set<number> =>
    entryOf(
      entryOf(byOwner, owner, () => new Map()),
      kind,
      () => entryOf(byName, `${kind} ${ownerName(owner)}`, () => new Set()),
    );
  const held = ports.map((port) => (port.protocol === "udp" ? numbersOf(port).add(port.port) : undefined));
  function isInRun(port: number, numbers: ReadonlySet<number>): boolean {
    let length = 1;
    return NEIGHBOURS.some((offset) => numbers.has(port + offset) && ++length === RUN_LENGTH);
  }
  return ports.map((port, index) => {
    const numbers = held[index];
    if (numbers === undefined) return port;
    if (port.ephemeral) {
      const { ephemeral: _ephemeral, ...chosen } = port;
      return isUdpServer(port) ? chosen : port;
    }
    return isInRun(port.port, numbers) ? { inRun: true, ...port } : port;
  });
}
