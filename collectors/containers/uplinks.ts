// Which of the node's external links a container's own links lead to. Its addresses do not tell where the node has none there.
import { closeSync, openSync } from "node:fs";
import { codeOf } from "../../lib/errors.ts";
import { addressFromBytes, formatAddress } from "../../lib/ip/address.ts";
import { type AddressSet, addressSet, includesAddress } from "../../lib/ip/cidr.ts";
import { packAttribute } from "../netlink/attributes.ts";
import { writeU32 } from "../netlink/bytes.ts";
import { attributesOf } from "../netlink/in-place.ts";
import { NETLINK_ROUTE, NLM_F_DUMP, openNetlink } from "../netlink/socket.ts";
import { PAIRED_KINDS } from "../network/container-links.ts";
import type { NetworkFacts, NetworkInterface } from "../network/facts.ts";
import { IFINFOMSG_SIZE, type LinkMessage, parseLink } from "../network/rtnetlink-links.ts";
import type { FileTree } from "../node/files.ts";
import type { NetworkNamespace } from "./facts.ts";
import { isUnfiltered } from "./rules.ts";

const RTM_GETLINK = 18;
const RTM_GETNSID = 90;
const RTGENMSG_SIZE = 4;
const NETNSA = { NSID: 1, FD: 3 } as const;
const NO_NSID = 0xffffffff;
const IFLA_TARGET_NETNSID = 46;
/** The namespace has ended, or the audit lacks a privilege, which other collectors report. Its addresses then decide alone. */
const UNASKABLE = ["ENOENT", "ESRCH", "EINVAL", "EACCES", "EPERM"];

/** What the node routes to its own containers and to other nodes' pods. */
export function containerNetworks({ interfaces, routes }: NetworkFacts): AddressSet {
  const inner = new Set(interfaces.filter(({ zone }) => zone === "container").map(({ name }) => name));
  const inward = routes.filter(
    ({ type, destination, interfaces: ways }) =>
      type === "unicast" && !destination.endsWith("/0") && ways.some((name) => inner.has(name)),
  );
  return addressSet(inward.map(({ destination }) => destination));
}

function request(headerSize: number, type: number, value: number): Buffer {
  const content = Buffer.alloc(4);
  writeU32(content, value, 0);
  return Buffer.concat([Buffer.alloc(headerSize), packAttribute(type, content)]);
}

/** The kernel lists another namespace's links once it has a number for it, as it does after a link has moved there. */
function linksOf(process: FileTree): LinkMessage[] {
  const netlink = openNetlink(NETLINK_ROUTE);
  let namespace: number | undefined;
  try {
    namespace = openSync(process.path("ns/net"), "r");
    const [answer] = netlink.request(RTM_GETNSID, 0, request(RTGENMSG_SIZE, NETNSA.FD, namespace));
    const id = answer && attributesOf(answer.payload, RTGENMSG_SIZE).u32(NETNSA.NSID);
    if (id === undefined || id === NO_NSID) return [];
    return netlink
      .request(RTM_GETLINK, NLM_F_DUMP, request(IFINFOMSG_SIZE, IFLA_TARGET_NETNSID, id))
      .flatMap(({ payload }) => parseLink(payload) ?? []);
  } catch (error) {
    if (UNASKABLE.includes(codeOf(error) ?? "")) return [];
    throw error;
  } finally {
    if (namespace !== undefined) closeSync(namespace);
    netlink.close();
  }
}

/** Each IPv6 address, and each IPv4 network that needs no gateway, with its link. The narrowest comes first. */
function networksByLink(net: FileTree): { readonly cidr: string; readonly link: string }[] {
  const ipv4 = (word: string): Buffer => {
    const bytes = Buffer.alloc(4);
    writeU32(bytes, Number.parseInt(word, 16), 0);
    return bytes;
  };
  const text = (bytes: Buffer): string => formatAddress(addressFromBytes(bytes));
  const routes = [...(net.text("route").value ?? "").matchAll(/^(\S+)\t(\w{8})\t0{8}\t(?:\S+\t){4}(\w{8})\t/gm)]
    .map(([, link = "", base = "", mask = ""]) => ({ link, base, length: Math.clz32(~ipv4(mask).readUInt32BE()) }))
    .sort((a, b) => b.length - a.length)
    .map(({ link, base, length }) => ({ link, cidr: `${text(ipv4(base))}/${length}` }));
  const ipv6 = [...(net.text("if_inet6").value ?? "").matchAll(/^(\w{32}) .* (\S+)$/gm)].map(
    ([, digits = "", link = ""]) => ({ link, cidr: text(Buffer.from(digits, "hex")) }),
  );
  return [...routes, ...ipv6];
}

/** A macvlan, ipvlan or VLAN leads to its parent, and a veth to the bridge that its other end is a port of. */
function uplinkOf(link: LinkMessage | undefined, { interfaces }: NetworkFacts): NetworkInterface | undefined {
  const linked = link?.isLinkedElsewhere ? interfaces.find(({ index }) => index === link.linkedIndex) : undefined;
  if (!PAIRED_KINDS.includes(link?.kind ?? "")) return linked;
  return linked?.kind === link?.kind ? interfaces.find(({ name }) => name === linked?.master) : undefined;
}

type UplinkFinder = (
  process: FileTree,
  addresses: readonly string[],
) => Pick<NetworkNamespace, "uplinks" | "unfiltered">;

/** The kernel is asked only about a container that has an address outside the node's container networks. */
export function createUplinkFinder(network: NetworkFacts): UplinkFinder {
  const inner = containerNetworks(network);
  return (process, addresses) => {
    const outer = addresses.filter((address) => !includesAddress(inner, address));
    if (outer.length === 0) return {};
    const [links, networks] = [linksOf(process), networksByLink(process.under("net"))];
    const found = outer.flatMap((address) => {
      const holder = networks.find(({ cidr }) => includesAddress(addressSet([cidr]), address))?.link;
      const uplink = uplinkOf(
        links.find(({ name }) => name === holder),
        network,
      );
      return uplink?.zone === "external" ? [[address, uplink.name]] : [];
    });
    return {
      ...(found.length > 0 && { uplinks: Object.fromEntries(found) }),
      ...(isUnfiltered(process) && { unfiltered: true }),
    };
  };
}
