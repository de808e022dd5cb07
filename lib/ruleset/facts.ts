// A node's rules as plain values. A table, chain or set that has not changed is the very same object from scan to scan.
import type * as z from "zod";
import type { netfilterFactsSchema } from "./schema.ts";

export type NetfilterFacts = z.infer<typeof netfilterFactsSchema>;
/** The rules of iptables have nftables' form too, as they do in the kernel, with an `xt` statement for each extension. */
export type TableFacts = NetfilterFacts["tables"][number];

export const NO_RULES: NetfilterFacts = { tables: [], ipsets: [] };
