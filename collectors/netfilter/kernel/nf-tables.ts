// The requests that nf_tables answers over netlink. Numbers are those of linux/netfilter/nf_tables.h.
import { codeOf } from "../../../lib/errors.ts";
import { packAttribute } from "../../netlink/attributes.ts";
import { InPlace } from "../../netlink/in-place.ts";
import { type NetlinkSocket, NLM_F_DUMP } from "../../netlink/socket.ts";

export const SUBSYSTEM = 10 << 8;
/** struct nfgenmsg, whose first byte is the family. */
export const HEADER_SIZE = 4;

const GET = { table: 1, chain: 4, rule: 7, set: 10, element: 13, generation: 16, object: 19 } as const;
const TABLE = { NAME: 1, FLAGS: 2, HANDLE: 4 } as const;
const TABLE_DORMANT = 0x1;
const FAMILY_NAMES: Readonly<Record<number, string>> = {
  1: "inet",
  2: "ip",
  3: "arp",
  5: "netdev",
  7: "bridge",
  10: "ip6",
};

export interface KernelTable {
  readonly family: string;
  readonly name: string;
  readonly isDormant: boolean;
  readonly familyNumber: number;
  /** No other table ever has it, not even a later one of the same name. */
  readonly handle: number;
}

/** It must not make a request of its own, and must copy what it keeps. */
type Visitor = (attributes: InPlace) => void;

/** A dump goes on through changes. It tells whether there was one, and the caller finds out whether that matters. */
export interface NfTables {
  /** It moves with every transaction. Undefined on a kernel without nf_tables. */
  generation(): number | undefined;
  tables(): KernelTable[];
  /** How many requests for the contents of tables have been made. */
  requests(): number;
  /** Those of every table in the family: the kernel offers no less. */
  chains(table: KernelTable, visit: Visitor): boolean;
  rules(table: KernelTable, chain: string, visit: Visitor): boolean;
  objects(table: KernelTable, visit: Visitor): boolean;
  set(table: KernelTable, name: string): InPlace | undefined;
  elements(table: KernelTable, set: string, visit: Visitor): boolean;
}

/** In every request, attribute 1 names the table, and 2 the chain or set. */
export function query(family: number, ...names: string[]): Buffer {
  return Buffer.concat([Buffer.from([family, 0, 0, 0]), ...names.map((name, index) => packAttribute(index + 1, name))]);
}

export function attributesOf(payload: Buffer): InPlace {
  return new InPlace(payload, HEADER_SIZE, payload.length);
}

export function connectNfTables(socket: NetlinkSocket): NfTables {
  let requests = 0;

  function dump(what: number, payload: Buffer, visit: Visitor): boolean {
    requests++;
    return socket.visitThroughChanges(SUBSYSTEM | what, payload, (buffer, start, end) =>
      visit(new InPlace(buffer, start + HEADER_SIZE, end)),
    );
  }

  function askFor(what: number, payload: Buffer): InPlace | undefined {
    const [answer] = socket.request(SUBSYSTEM | what, 0, payload);
    return answer && attributesOf(answer.payload);
  }

  return {
    generation(): number | undefined {
      try {
        return askFor(GET.generation, query(0))?.get(1)?.number();
      } catch (error) {
        if (codeOf(error) === "EINVAL" || codeOf(error) === "EOPNOTSUPP") return undefined;
        throw error;
      }
    },
    tables: () =>
      socket.request(SUBSYSTEM | GET.table, NLM_F_DUMP, query(0)).map(({ payload }) => {
        const [familyNumber = 0] = payload;
        const attributes = attributesOf(payload);
        const flags = attributes.get(TABLE.FLAGS)?.number() ?? 0;
        return {
          family: FAMILY_NAMES[familyNumber] ?? `${familyNumber}`,
          familyNumber,
          name: attributes.get(TABLE.NAME)?.text() ?? "",
          handle: attributes.get(TABLE.HANDLE)?.number() ?? 0,
          isDormant: (flags & TABLE_DORMANT) !== 0,
        };
      }),
    requests: () => requests,
    chains: ({ familyNumber }, visit) => dump(GET.chain, query(familyNumber), visit),
    rules: ({ familyNumber, name }, chain, visit) => dump(GET.rule, query(familyNumber, name, chain), visit),
    objects: ({ familyNumber, name }, visit) => dump(GET.object, query(familyNumber, name), visit),
    set({ familyNumber, name }, set): InPlace | undefined {
      requests++;
      return askFor(GET.set, query(familyNumber, name, set));
    },
    elements: ({ familyNumber, name }, set, visit) => dump(GET.element, query(familyNumber, name, set), visit),
  };
}
