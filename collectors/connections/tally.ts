// Counts connections by where they go and where they come from. There may be hundreds of thousands.
import { addressFromBytes, formatAddress, unmapped } from "../../lib/ip/address.ts";
import type { Protocol } from "../../lib/ip/protocol.ts";
import { entryOf } from "../../lib/memoize.ts";
import type { ConnectedPort } from "./facts.ts";

export interface Tally {
  add(protocol: Protocol, address: string, port: number, forwarded: boolean, source: string): void;
  /** The text of an address of 4 or 16 bytes. */
  addressAt(buffer: Buffer, at: number, size: number): string;
  list(): ConnectedPort[];
}

export function createTally(): Tally {
  const counted = new Map<string, Omit<ConnectedPort, "sources"> & { readonly sources: Map<string, number> }>();
  const texts = new Map<string, string>();
  return {
    add(protocol, address, port, forwarded, source): void {
      const key = `${protocol} ${address} ${port} ${forwarded}`;
      const { sources } = entryOf(counted, key, () => ({ protocol, address, port, forwarded, sources: new Map() }));
      sources.set(source, (sources.get(source) ?? 0) + 1);
    },
    addressAt: (buffer, at, size) =>
      size === 4
        ? `${buffer[at]}.${buffer[at + 1]}.${buffer[at + 2]}.${buffer[at + 3]}`
        : entryOf(texts, buffer.toString("latin1", at, at + size), () =>
            formatAddress(unmapped(addressFromBytes(buffer.subarray(at, at + size)))),
          ),
    list: () => Array.from(counted.values(), (one) => ({ ...one, sources: [...one.sources] })),
  };
}
