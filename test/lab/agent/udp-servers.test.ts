import assert from "node:assert/strict";
import { join } from "node:path";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { assertAnswers, loadFirewall, policyFlags, probes } from "../firewall/support.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";
import { startAgent } from "./support.ts";

const [ADDRESS] = LINKS.outside.node;
const fromOutside = (expected, ports) => probes(expected, ["outside"], [ADDRESS], ports, "udp");
const serversIn = ({ ports }) =>
  ports.filter((one) => one.protocol === "udp" && !one.ephemeral).map(({ port }) => port);
const warnedOf = ({ findings }) => findings.filter(({ severity }) => severity !== "info").map(({ port }) => port);

describe("UDP servers in the client range", () => {
  let testbed;
  let node;
  beforeEach(async () => {
    testbed = await createTestbed();
    node = testbed.node;
  });
  afterEach(() => testbed.close());

  const listen = (...ports) => node.listen(ports.map((port) => ({ protocol: "udp", address: "0.0.0.0", port })));
  const portscope = (...words) => node.run([PORTSCOPE, ...words]);
  async function snapshot() {
    const file = join(scratch({}), "snapshot.json");
    await node.output([PORTSCOPE, "snapshot", "--output-file", file]);
    return file;
  }
  async function changes(...words) {
    const { stdout } = await portscope("diff", "--output=json", ...words);
    return JSON.parse(stdout).changes.map(({ change, port }) => `${change} ${port}`);
  }

  it("are known by their port or by the kernel's holding them, in the audit, diff and learn", async () => {
    await node.sh('sysctl -qw net.ipv4.ip_local_port_range="1024 65535"');
    const before = await snapshot();
    await listen(1812, 5060, 41641, 45000, 51820);
    await node.sh("ip link add tunnel type vxlan id 1 dstport 47000; ip link set tunnel up");
    await assertAnswers(testbed, fromOutside(true, [1812, 5060, 41641, 51820]));
    const servers = [1812, 5060, 41641, 47000, 51820];
    const { code, report } = await node.audit();
    assert.deepEqual([code, serversIn(report), warnedOf(report)], [1, servers, servers]);
    assert.deepEqual(
      await changes(before, await snapshot()),
      servers.map((port) => `opened ${port}`),
    );
    const { stdout } = await portscope("learn");
    for (const port of servers) assert.match(stdout, new RegExp(`ports: .*\\b${port}\\b`));
    assert.doesNotMatch(stdout, /ports: .*(45000|32768)/);
  });

  it("are those that a rule, a set, a map or the policy names, and not those under a wide range", async () => {
    await node.sh(
      "nft -f -",
      `table inet own {
        set services { type inet_proto . inet_service; elements = { udp . 42000, tcp . 46000 } }
        chain services { udp dport { 41000, 50000-51000 } accept; meta l4proto . th dport @services accept; }
        chain input {
          type filter hook input priority 0; policy drop;
          iif vmap { "eth0" : jump services }
          udp dport vmap { 43000 : accept }
          udp dport 45000-47000 accept
        }
        chain output { type filter hook output priority 0; udp dport 46000 accept; }
      }`,
    );
    await node.sh(`ipset create vpn bitmap:port range 40000-45000; ipset add vpn 44000
      iptables -A INPUT -p udp -m set --match-set vpn dst -j ACCEPT; nft add rule inet own input udp dport 43500-44500 accept`);
    const before = await snapshot();
    const all = [41000, 42000, 43000, 44000, 45500, 46000, 50500];
    await listen(...all);
    await assertAnswers(testbed, fromOutside(true, all));
    const named = [41000, 42000, 43000, 44000];
    assert.deepEqual(warnedOf((await node.audit()).report), named);
    const flags = policyFlags({ allow: [{ ports: [45500, "50000-60000"], protocol: "udp" }] });
    assert.deepEqual(serversIn((await node.audit(...flags)).report), [...named, 45500]);
    assert.deepEqual(
      await changes(before, await snapshot(), ...flags),
      [...named, 45500].map((port) => `opened ${port}`),
    );
  });

  it("are closed by the generated firewall even when they are not tracked, and a client still gets its reply", async () => {
    await node.sh("iptables -t raw -A PREROUTING -p udp -j NOTRACK; iptables -t raw -A OUTPUT -p udp -j NOTRACK");
    await listen(41641, 51820, 51871);
    await testbed.outside.listen([{ protocol: "udp", address: "0.0.0.0", port: 53 }]);
    await assertAnswers(testbed, fromOutside(true, [41641, 51820, 51871]));
    const { closes, remains } = await loadFirewall(
      node,
      ...policyFlags({
        allow: [
          { ports: 41641, protocol: "udp" },
          { ports: 47000, protocol: "udp", from: "10.77.0.0/24" },
        ],
      }),
    );
    assert.deepEqual([closes.map(({ port }) => port), remains], [[51820, 51871], []]);
    const query = { protocol: "udp", address: LINKS.outside.own[0], port: 53, sourcePort: 45000, from: "local" };
    await assertAnswers(testbed, [
      ...fromOutside(true, [41641]),
      ...fromOutside(false, [51820, 51871]),
      { ...query, expected: true },
    ]);
    // A server that starts later is held to its entry.
    await listen(47000);
    await assertAnswers(testbed, [
      ...fromOutside(false, [47000]),
      ...probes(true, ["peer"], [LINKS.peer.node[0]], [47000], "udp"),
    ]);
    // The table now has the range between the two servers, which names nobody.
    await listen(51850);
    assert.deepEqual(serversIn((await node.audit()).report), [41641, 51820, 51871]);
  });

  it("are those that outlast their owner's restart, for the agent, its next run and diff", async () => {
    await node.sh(
      "nft 'add table inet own; add chain inet own input { type filter hook input priority 0; meta l4proto udp drop; }'",
    );
    const first = await listen(45000, 46000);
    const before = await snapshot();
    await node.sh("nft delete table inet own");
    const state = [`--state-directory=${scratch({})}`];
    const agent = startAgent(node, state);
    await agent.ready();
    assert.deepEqual(serversIn(await agent.report()), []);
    await first.stop();
    await agent.scans(2);
    await listen(45000, 47000);
    await agent.finds([45000]);
    await eventually(async () => {
      const { body } = await agent.get("/metrics");
      assert.deepEqual(body.match(/(?<=^portscope_port_info\{protocol="udp",port=")\d+/gm), ["45000"]);
    });
    await agent.stop();
    const next = startAgent(node, state);
    await next.ready();
    assert.deepEqual(warnedOf(await next.report()), [45000]);
    await next.stop();
    assert.deepEqual(await changes(before, await snapshot()), ["widened 45000"]);
  });
});
