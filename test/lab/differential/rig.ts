// A node on which rules are loaded, audited, and tried with real packets.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { claimFor, wrongClaims } from "../../support/claims.ts";
import { createTestbed, send } from "../support/testbed.ts";
import { IPSETS, PORTS } from "./vocabulary.ts";

const PROTOCOLS = ["tcp", "udp"];
const BINDS = [
  { address: "::", port: 8001 },
  { address: "::", port: 8002, transparent: true },
  { address: "0.0.0.0", port: 8003 },
  { address: "::", port: 8004, v6only: true },
  { address: "127.0.0.1", port: 8004 },
  { address: "10.77.0.10", port: 8005 },
  { address: "fd00:77::10", port: 8005 },
  { address: "::", port: 8006, device: "eth0" },
];
const FOREIGN = ["192.0.2.50", "2001:db8:5::50"];
const ROUTES = [
  ...["198.51.100.1", "203.0.113.5"].flatMap((source) => [
    { from: "outside", source, address: "198.51.100.10" },
    { from: "outside", source, address: "10.77.0.10", indirect: true },
  ]),
  ...["2001:db8:1::1", "2001:db8:9::5"].map((source) => ({ from: "outside", source, address: "2001:db8:1::10" })),
  { from: "outside", source: "2001:db8:1::1", address: "fd00:77::10", indirect: true },
  { from: "outside", source: "198.51.100.1", address: "127.0.0.1", indirect: true },
  { from: "peer", address: "10.77.0.10" },
  { from: "peer", address: "fd00:77::10" },
  { from: "peer", address: "198.51.100.10", indirect: true },
  ...FOREIGN.map((address) => ({ from: "peer", address })),
  { from: "local", address: "127.0.0.1" },
  { from: "local", address: "::1" },
];
const PROBES = PROTOCOLS.flatMap((protocol) =>
  PORTS.flatMap((port) => ROUTES.map((route) => ({ protocol, port, ...route }))),
);

const EMPTY_LEGACY = {
  raw: "PREROUTING OUTPUT",
  mangle: "PREROUTING POSTROUTING",
  nat: "OUTPUT",
  filter: "INPUT FORWARD OUTPUT",
};
/** A `socket` match finds an earlier probe's connection, even in TIME-WAIT, if its source port comes up again. */
const END_CONNECTIONS = "ss --kill --tcp --numeric state connected >/dev/null";
const RESET = `nft flush ruleset
for restore in iptables-legacy-restore ip6tables-legacy-restore; do $restore <<'END'
${Object.entries(EMPTY_LEGACY)
  .map(([table, chains]) => `*${table}\n${chains.replace(/(\w+) ?/g, ":$1 ACCEPT [0:0]\n")}COMMIT`)
  .join("\n")}
END
done
sysctl -qw net.ipv4.conf.all.route_localnet=0 net.ipv4.conf.eth1.forwarding=1
${END_CONNECTIONS}`;

/** Enough tries in all to find a path behind several coin tosses, but few enough at once for a socket's buffer. */
const TRIES_AT_ONCE = 30;
const PROBES_AT_ONCE = 8;
/** A busy machine may be slow to answer. */
const WAITS = [0.2, 0.5, 1, 1, 2, 2, 4, 4];

export const nft = (text) => `nft -f - <<'END'\n${text}\nEND`;

export async function createRig() {
  const testbed = await createTestbed();
  const { node, outside, pod } = testbed;
  const everyProtocol = (binds) => PROTOCOLS.flatMap((protocol) => binds.map((bind) => ({ protocol, ...bind })));
  await node.sh("ipset restore; ip link set eth1 group 7", IPSETS);
  await outside.sh("ip address add 203.0.113.5/32 dev eth0; ip address add 2001:db8:9::5/128 dev eth0");
  const podMac = (await pod.sh("cat /sys/class/net/eth0/address")).trim();
  for (const host of [3, 4]) {
    const [v4, v6] = [`10.244.0.${host}`, `fd00:244::${host}`];
    await pod.sh(`ip address add ${v4}/24 dev eth0; ip address add ${v6}/64 dev eth0 preferred_lft 0`);
    await node.sh(`for address in ${v4} ${v6}; do ip neighbour add $address lladdr ${podMac} dev cni0; done`);
  }
  await node.listen(everyProtocol(BINDS));
  // A rule that changes only the port of a foreign address sends the packet on by the default route.
  await outside.sh(FOREIGN.map((address) => `ip address add ${address} dev eth0`).join("; "));
  for (const host of [pod, outside]) await host.listen(everyProtocol(PORTS.map((port) => ({ address: "::", port }))));
  const auditor = node.start(
    [process.execPath, "--import=tsx", fileURLToPath(new URL("auditor.ts", import.meta.url))],
    { keepInputOpen: true },
  );
  const answers = createInterface({ input: auditor.child.stdout })[Symbol.asyncIterator]();

  async function audit() {
    // A change may take two scans to show.
    auditor.child.stdin.write("\n\n");
    await answers.next();
    const { value } = await answers.next();
    auditor.stdout = "";
    assert.ok(value, auditor.stderr);
    const { collectors, ports } = JSON.parse(value);
    assert.deepEqual(
      collectors.filter(({ status }) => status === "failed" || status === "partial"),
      [],
    );
    return ports;
  }

  /** Those that never answer. */
  async function tryAgain(probes) {
    let silent = probes;
    for (const seconds of WAITS) {
      if (silent.length === 0) break;
      await node.sh(`${END_CONNECTIONS}; conntrack --flush`);
      const tried = await send(
        testbed,
        silent.flatMap((probe) => Array(TRIES_AT_ONCE).fill({ ...probe, sourcePort: undefined })),
        seconds,
      );
      silent = silent.filter(
        (_, index) =>
          !tried.slice(index * TRIES_AT_ONCE, (index + 1) * TRIES_AT_ONCE).some(({ reachable }) => reachable),
      );
    }
    return silent;
  }

  /** Gives only a `refusal` if the kernel does not take the rules. Each first try may come from one `sourcePort`. */
  async function compare(script, { sourcePort } = {}) {
    const loaded = await node.run(["bash", "-ec", `${RESET}\n${script}\nconntrack --flush`]);
    if (loaded.code !== 0) return { refusal: loaded.stderr };
    const firstTries = PROBES.map((probe) => ({ ...probe, sourcePort }));
    const auditing = audit();
    // Probes change the lists of `recent`, which the audit reads.
    if (script.includes("-m recent")) await auditing;
    const [ports, probes] = await Promise.all([auditing, send(testbed, firstTries, 0.1)]);
    // An address that is not the node's is listed only where a rule names it, so only a claim to answer is held to.
    const claims = probes
      .map((probe) => ({ ...probe, said: claimFor(ports, probe) }))
      .filter(({ address, said }) => said || !FOREIGN.includes(address));
    const unanswered = claims.filter(({ said, reachable }) => said === true && !reachable);
    const silent = [];
    while (unanswered.length > 0 && silent.length === 0)
      silent.push(...(await tryAgain(unanswered.splice(0, PROBES_AT_ONCE))));
    return {
      ports,
      wrong: wrongClaims(ports, [...claims.filter(({ said, reachable }) => said === false && reachable), ...silent]),
      probes: claims.length,
      answered: claims.filter(({ reachable }) => reachable).length,
      unknown: claims.filter(({ said }) => said === "unknown").length,
    };
  }

  return { compare, node, probes: PROBES, close: testbed.close };
}
