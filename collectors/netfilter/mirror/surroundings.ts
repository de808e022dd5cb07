import { type AddressSet, addressSet } from "../../../lib/ip/cidr.ts";
import type { NetworkFacts } from "../../network/facts.ts";
import { unlessSame } from "../unchanged.ts";

/** What of the network a listing depends on. Each member is the very same object while it has not changed. */
export interface Surroundings {
  /** A ClusterIP that is one of these is a port of the node's after all, so its endpoints are read. */
  readonly localAddresses: AddressSet;
  /** By index. */
  readonly interfaceNames: ReadonlyMap<number, string>;
}

export const NOWHERE: Surroundings = { localAddresses: { 4: [], 6: [] }, interfaceNames: new Map() };

export function createSurroundings(): (network: NetworkFacts | undefined) => Surroundings {
  let [source, last]: [NetworkFacts | undefined, Surroundings] = [undefined, NOWHERE];
  return (network) => {
    if (network === undefined || network === source) return last;
    const local = network.routes.filter(({ type }) => type === "local").map(({ destination }) => destination);
    const names = new Map(network.interfaces.map(({ index, name }) => [index, name]));
    source = network;
    last = {
      localAddresses: unlessSame(addressSet(local), last.localAddresses),
      interfaceNames: unlessSame<ReadonlyMap<number, string>>(names, last.interfaceNames),
    };
    return last;
  };
}
