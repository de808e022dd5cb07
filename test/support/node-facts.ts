// The testbed's node with rules and sockets of a test's own choosing.
import { netfilterOfListings } from "../../agent/audit/format-1/netfilter.ts";
import { expose } from "../../agent/exposure/expose.ts";
import { sceneFacts } from "./scenes.ts";

const BARE = sceneFacts("host-no-firewall");
const BUILT_IN = /^(PREROUTING|INPUT|FORWARD|OUTPUT|POSTROUTING)$/;

/** iptables-save's output for `{ filter: ["-P INPUT DROP", "-A INPUT …"] }`. */
export function saveFile(tables) {
  return Object.entries(tables)
    .map(([table, lines]) => {
      const chains = [...new Set(lines.map((line) => line.split(" ")[1]))];
      const policy = (chain) => (!BUILT_IN.test(chain) ? "-" : lines.includes(`-P ${chain} DROP`) ? "DROP" : "ACCEPT");
      return [
        `*${table}`,
        ...chains.map((chain) => `:${chain} ${policy(chain)} [0:0]`),
        ...lines.filter((line) => line.startsWith("-A")),
        "COMMIT\n",
      ].join("\n");
    })
    .join("");
}

/** A listener is a port, or `{ port, address?, protocol?, holder?, … }`. */
export function nodeFacts({ listeners = [], iptables = {}, legacy = {}, nftables = [], ipsets = "", ...parts } = {}) {
  const sockets = listeners.map((listener, index) => ({
    protocol: "tcp",
    address: "0.0.0.0",
    uid: 0,
    inode: index + 1,
    holder: { pid: 100 + index, process: "server", exe: "/usr/bin/server" },
    ...(typeof listener === "number" ? { port: listener } : listener),
  }));
  return {
    ...BARE,
    sockets: { ...BARE.sockets, listeners: sockets.map(({ holder, ...listener }) => listener) },
    owners: { holders: Object.fromEntries(sockets.map(({ inode, holder }) => [inode, holder])), dockerContainers: [] },
    netfilter: netfilterOfListings({
      iptables: [
        { backend: "nft", family: 4, text: saveFile(iptables) },
        { backend: "legacy", family: 4, text: saveFile(legacy) },
      ],
      nftables,
      ipsets,
    }),
    ...parts,
  };
}

export function portsOf(description) {
  return expose(nodeFacts(description)).ports;
}

/** The port's verdict on the address that faces the outside, less its address, interface and zone. */
export function fromOutside(port, address = "198.51.100.10") {
  const { verdict, sources, except, reason } = port.reach.find(
    (reach) => reach.address === address && reach.interface === "eth0",
  );
  return JSON.parse(JSON.stringify({ verdict, sources, except, reason }));
}
