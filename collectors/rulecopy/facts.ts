import * as z from "zod";

/** Netlink messages as the kernel listed them, packed by messages.ts. */
const messages = z.string();

const tableSchema = z.object({
  family: z.string(),
  familyNumber: z.int().min(0).max(255),
  name: z.string(),
  /** The table itself, and all that it holds. */
  messages,
  /** The chains whose rules are left out, as they are from `netfilter`. */
  hollow: z.array(z.string()),
});

export const ruleCopySchema = z.object({
  tables: z.array(tableSchema),
  /** A rule names an ipset by its index. */
  ipsets: z.array(z.object({ name: z.string(), index: z.int().min(0).max(65535), messages })),
});

export type RuleCopy = z.infer<typeof ruleCopySchema>;
export type TableCopy = z.infer<typeof tableSchema>;
