// Rules name interfaces by index, and a chain may hang on one. So the namespace gets one like each of the node's.
import { packAttribute } from "../../../collectors/netlink/attributes.ts";
import { writeU32 } from "../../../collectors/netlink/bytes.ts";
import { NETLINK_ROUTE, openNetlink } from "../../../collectors/netlink/socket.ts";
import type { NetworkInterface } from "../../../collectors/network/facts.ts";
import { attempt } from "../../../lib/attempt.ts";
import { ACKNOWLEDGE, CREATE } from "./requests.ts";

const NEW_LINK = 16;
const LINK = { NAME: 3, INFO: 18, KIND: 1 } as const;
const LOOPBACK_INDEX = 1;
/** Any will do, and a kernel may lack some. */
const KINDS = ["dummy", "ifb", "bridge"];

/** They stay down. Gives the names of those that could not be made. */
export function makeLinks(interfaces: readonly NetworkInterface[]): string[] {
  const socket = openNetlink(NETLINK_ROUTE);
  /** With no kind, it renames. */
  function setLink(index: number, name: string, kind?: string): boolean {
    const header = Buffer.alloc(16);
    writeU32(header, index, 4);
    const info = kind === undefined ? [] : [packAttribute(LINK.INFO, packAttribute(LINK.KIND, kind))];
    const payload = Buffer.concat([header, packAttribute(LINK.NAME, name), ...info]);
    return attempt(() => socket.request(NEW_LINK, ACKNOWLEDGE | (kind ? CREATE : 0), payload)) !== undefined;
  }
  // Tunnel modules put a device of their own, such as tunl0, into every namespace.
  let firstFree = LOOPBACK_INDEX + 1;
  while (setLink(firstFree, `spare-${firstFree}`)) firstFree++;
  const isMade = ({ index, name }: NetworkInterface): boolean =>
    index === LOOPBACK_INDEX ||
    (index < firstFree ? setLink(index, name) : KINDS.some((kind) => setLink(index, name, kind)));
  const missing = interfaces.filter((link) => !isMade(link));
  socket.close();
  return missing.map(({ name }) => name);
}
