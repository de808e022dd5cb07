import type { Iptables } from "../dump/iptables.ts";
import type { KernelTable, NfTables } from "../kernel/nf-tables.ts";
import type { ChainList } from "./chains.ts";

/** A table, and all that can be asked about it. */
export interface TableSource {
  readonly table: KernelTable;
  readonly chains: ChainList;
  readonly kernel: NfTables;
  readonly iptables: Iptables;
}
