// A node's rules as plain values. A table, chain or set that has not changed is the very same object from scan to scan.
import type { Dialect, IpSet } from "./model.ts";
import type { NftTable } from "./nft/schema.ts";

/** The rules of iptables have nftables' form too, as they do in the kernel, with an `xt` statement for each extension. */
export interface TableFacts extends NftTable {
  readonly dialect: Dialect;
}

export interface NetfilterFacts {
  readonly tables: readonly TableFacts[];
  readonly ipsets: readonly IpSet[];
}

export const NO_RULES: NetfilterFacts = { tables: [], ipsets: [] };
