// A node whose network is built anew for each draw, audited, and tried with real packets on every link.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { familyOf } from "../../../lib/ip/address.ts";
import { claimFor } from "../../support/claims.ts";
import { createHost, PYTHON } from "../support/host.ts";
import { PORTS, SOURCES } from "./generate.ts";

const PROTOCOLS = ["tcp", "udp"];
const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));

const ONCE = `ip netns add outside; ip netns add box
ip netns exec outside sysctl -qw net.ipv6.conf.default.disable_ipv6=1
ip netns exec box sysctl -qw net.ipv6.conf.default.accept_dad=0
sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.{all,default}.forwarding=1 net.ipv6.conf.default.addr_gen_mode=1 \\
  net.ipv4.conf.{all,default}.rp_filter=0`;

/** Leaves loopback, and a container behind cni0. */
const RESET = `nft flush ruleset
for flags in "" "-n outside"; do
  ip $flags -brief link | awk '$1 != "lo" { sub(/@.*/, "", $1); print "link set", $1, "group 9" }' | ip $flags -batch -
  ip $flags link delete group 9 2>/dev/null || true
done
ip nexthop flush >/dev/null
ip address flush dev lo scope global
for family in -4 -6; do ip $family route flush table all proto boot 2>/dev/null || true; done
for priority in 50 100 101 102; do ip rule delete priority $priority 2>/dev/null || true; done
ip -batch - <<'END'
link add cni0 up address 02:00:00:00:09:01 type veth peer eth0 address 02:00:00:00:09:02 netns box
address add 10.244.0.1/24 dev cni0
address add fd00:244::1/64 dev cni0
neighbour add 10.244.0.2 lladdr 02:00:00:00:09:02 dev cni0
neighbour add fd00:244::2 lladdr 02:00:00:00:09:02 dev cni0
END
ip -n box -batch - <<'END'
link set lo up
link set eth0 up
address add 10.244.0.2/24 dev eth0
address add fd00:244::2/64 dev eth0
route add default via 10.244.0.1
route add default via fd00:244::1
END`;

function socketsOf({ bound }) {
  const inBox = [8080, ...Object.values(PORTS)].map((port) => ({ address: "::", port, namespace: "box" }));
  const wildcards = [{ address: "::", port: PORTS.dualStack }, { address: "0.0.0.0", port: PORTS.ipv4 }, ...inBox];
  return [
    ...PROTOCOLS.flatMap((protocol) => wildcards.map((socket) => ({ protocol, ...socket }))),
    { protocol: "udp", address: bound, port: PORTS.bound },
  ];
}

function probesOf({ entrances, addresses, udpOnly }) {
  return entrances.flatMap(({ linkLocal, ...entrance }) =>
    [...addresses, linkLocal].flatMap((address) =>
      (udpOnly.includes(address) ? ["udp"] : PROTOCOLS).flatMap((protocol) =>
        Object.values(PORTS).flatMap((port) =>
          SOURCES[familyOf(address)].map((source) => ({ ...entrance, protocol, address, port, source })),
        ),
      ),
    ),
  );
}

function converse(running) {
  const lines = createInterface({ input: running.child.stdout })[Symbol.asyncIterator]();
  return async (line) => {
    running.child.stdin.write(`${line}\n`);
    const { value } = await lines.next();
    running.stdout = "";
    assert.ok(value, running.stderr);
    return value;
  };
}

/**
 * A forward that names no address also takes what is not for the node at all, which the report says with `wildcard` and
 * cannot list.
 */
function isPassingThrough(ports, probe, { isOwn }) {
  const isWildcard = ports.some(
    ({ protocol, port, wildcard }) => protocol === probe.protocol && port === probe.port && wildcard,
  );
  return probe.port === PORTS.anyAddress && isWildcard && !isOwn(probe);
}

export async function createRig() {
  const node = await createHost();
  await node.sh(ONCE);
  const auditor = [process.execPath, "--import=tsx", pathOf("../differential/auditor.ts")];
  const audit = converse(node.start(auditor, { keepInputOpen: true }));

  /** `beforeProbes` runs once the sockets listen. */
  async function compare(network, beforeProbes = async () => undefined) {
    await node.sh(`${RESET}\n${network.script}\nconntrack --flush 2>/dev/null`);
    const wire = node.start([PYTHON, "-BS", pathOf("wire.py")], { keepInputOpen: true });
    const tell = converse(wire);
    await tell(JSON.stringify({ sockets: socketsOf(network), join: network.join }));
    await beforeProbes(node);
    // A change may take two scans to show.
    await audit("");
    const { collectors, ports } = JSON.parse(await audit(""));
    const probes = probesOf(network);
    const arrived = new Set(JSON.parse(await tell(JSON.stringify(probes))));
    await wire.exited;
    assert.deepEqual(
      collectors.filter(({ status }) => status === "failed" || status === "partial"),
      [],
    );
    const wrong = probes.flatMap((probe, index) => {
      const said = claimFor(ports, probe) || claimFor(ports, { ...probe, indirect: true });
      const { protocol, address, port, source, device } = probe;
      if (said === arrived.has(index) || (said === false && isPassingThrough(ports, probe, network))) return [];
      return `${protocol} ${address} port ${port} from ${source} by ${device}: said ${said}, was ${arrived.has(index)}`;
    });
    return {
      wrong,
      probes: probes.length,
      answered: arrived.size,
      arrived: [...arrived].map((index) => probes[index]),
    };
  }

  return { compare, close: node.close };
}
