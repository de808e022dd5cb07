// For a longer run: FIREWALL_POLICIES=20 FIREWALL_SEED=7 test/lab/run.sh test/lab/firewall/generated.test.ts
import assert from "node:assert/strict";
import fc from "fast-check";
import { claimFor, indirectProbes, wrongClaims } from "../../support/claims.ts";
import { isListed, policiesFor, reachFindings } from "../../support/firewall.ts";
import { SCENES } from "../../support/scenes.ts";
import { stringify } from "../../support/yaml.ts";
import { loadScene } from "../support/scene.ts";
import { createTestbed, LINKS, send } from "../support/testbed.ts";
import { ORDINARY_ENTRIES, startOrdinaryTraffic } from "./ordinary-traffic.ts";
import { assertAnswers, assertLoadsEverywhere, describeProbe, loadFirewall, policyFlags, REMOVE } from "./support.ts";

const POLICIES = Number(process.env.FIREWALL_POLICIES ?? 2);
const SEED = Number(process.env.FIREWALL_SEED ?? 1);
/** Most of a scene's time goes on waiting for packets that were dropped. */
const SCENES_AT_ONCE = 3;

const STRANGERS = ["203.0.113.7", "2001:db8:99::7"];
const PICKED_PORTS = [20, 53, 67, 547];
/** Beside the scene's own: wildcards, and two programs with one number. */
const PROGRAMS = {
  wide: ["tcp", "udp"].map((protocol) => ({ protocol, address: "::", port: 7700 })),
  left: [{ protocol: "tcp", address: LINKS.outside.node[0], port: 7702 }],
  right: [LINKS.peer.node[0], "::"].map((address) => ({ protocol: "tcp", address, port: 7702, v6only: true })),
};

const inFamilyOf = (address, pair) => pair[Number(address.includes(":"))];

/** To every port of the report: from both neighbours by every way, from a far client, the node itself and a pod. */
function probesFor(ports) {
  const numbers = new Map(ports.map(({ protocol, port }) => [`${protocol}/${port}`, { protocol, port }]));
  const targets = { outside: LINKS.outside.node, peer: LINKS.peer.node, local: ["127.0.0.1", "::1"] };
  const to = (from, addresses) =>
    addresses.flatMap((address) => [...numbers.values()].map((number) => ({ ...number, address, from })));
  const direct = Object.entries(targets).flatMap(([from, addresses]) => to(from, addresses));
  const forwarded = ports.flatMap(({ protocol, port, reach }) =>
    reach
      .filter((path) => path.local === false)
      .map(({ address, interface: device }) => ({
        protocol,
        port,
        address,
        from: device === "eth0" ? "outside" : "peer",
      })),
  );
  const far = [...direct, ...forwarded]
    .filter(({ from }) => from === "outside")
    .map((probe) => ({ ...probe, source: inFamilyOf(probe.address, STRANGERS) }));
  const routed = to("outside", LINKS.pod.node).map((probe) => ({ ...probe, indirect: true }));
  return [...direct, ...forwarded, ...far, ...indirectProbes(direct), ...routed, ...to("pod", LINKS.pod.node)].filter(
    ({ protocol }) => protocol !== "sctp",
  );
}

async function prepare(testbed, scene) {
  const { node, outside } = testbed;
  await loadScene(testbed, scene);
  for (const [name, sockets] of Object.entries(PROGRAMS)) await node.listen(sockets, name);
  // A deprecated address is used only when it is asked for.
  await outside.sh(STRANGERS.map((address) => `ip address add ${address} dev eth0 preferred_lft 0`).join("\n"));
  const { report } = await node.audit();
  const probes = probesFor(report.ports);
  const forwarded = report.ports.flatMap(({ reach }) => reach.filter(({ local }) => local === false));
  for (const address of new Set(forwarded.map((path) => path.address)))
    for (const name of ["outside", "peer"])
      await testbed[name].sh(`ip route replace ${address} via ${inFamilyOf(address, LINKS[name].node)}`);
  // A pod that is forwarded to itself gets no reply unless a rule masquerades, and a verdict does not tell that.
  const fromPod = await send(
    testbed,
    probes.filter(({ from }) => from === "pod"),
    0.5,
  );
  const usable = [...probes.filter(({ from }) => from !== "pod"), ...fromPod.filter(({ reachable }) => reachable)];
  return { ports: report.ports, probes: usable.map((probe) => ({ ...probe, was: claimFor(report.ports, probe) })) };
}

/** Conntrack would take a UDP probe with an earlier one's source port for part of that one's connection. */
function useFreshSourcePorts({ outside, peer }, round) {
  const first = 32768 + (round % 28) * 1000;
  const setting = `sysctl -qw net.ipv4.ip_local_port_range="${first} ${first + 999}"`;
  return Promise.all([outside.sh(setting), peer.sh(setting)]);
}

async function tryPolicy(testbed, probes, policy, total) {
  const flags = policyFlags(policy);
  // The last round's table is still loaded, so this also replaces one.
  const { code, rules, closes, keeps, remains } = await loadFirewall(testbed.node, ...flags);
  const context = `${stringify(policy)}\n${rules}`;
  await assertLoadsEverywhere(rules);
  const isNeighbour = ({ from }) => from === "outside" || from === "peer";
  const judged = probes.map((probe) => ({
    ...probe,
    expected: isNeighbour(probe) ? isListed([...keeps, ...remains], probe) : probe.was,
  }));
  const closed = judged.filter((probe) => isNeighbour(probe) && isListed(closes, probe));
  const picked = closed.map((probe, index) => ({ ...probe, sourcePort: PICKED_PORTS[index % PICKED_PORTS.length] }));
  assert.deepEqual(
    closed.map(describeProbe),
    judged.filter(({ was, expected }) => was && !expected).map(describeProbe),
    context,
  );
  await assertAnswers(testbed, [...judged, ...picked], context);

  const { report } = await testbed.node.audit(...flags);
  assert.equal(report.complete, true, context);
  const answers = judged.map((probe) => ({ ...probe, reachable: probe.expected }));
  assert.deepEqual(wrongClaims(report.ports, answers), [], context);
  const remaining = new Set(remains.map(({ port }) => port));
  const unforeseen = reachFindings(report).filter(
    ({ port, ports = [port] }) => !ports.every((one) => remaining.has(one)),
  );
  assert.deepEqual(
    unforeseen.map(({ message }) => message),
    [],
    context,
  );
  assert.equal(code, Number(remains.length > 0));

  total.policies++;
  total.probes += judged.length + picked.length;
  total.closed += closed.length;
  total.kept += judged.filter((probe) => isNeighbour(probe) && probe.expected).length;
}

/** What works by the scene's own rules must work with the table too. */
async function tryOrdinaryTraffic(testbed, policy, total) {
  await testbed.node.sh(REMOVE);
  const working = await startOrdinaryTraffic(testbed);
  const before = await working(1.5);
  await loadFirewall(testbed.node, ...policyFlags({ ...policy, allow: [...policy.allow, ...ORDINARY_ENTRIES] }));
  const missing = (kinds) => before.filter((kind) => !kinds.includes(kind));
  if (missing(await working(1.5)).length > 0) assert.deepEqual(missing(await working(10)), [], stringify(policy));
  total.ordinary += before.length;
}

describe("firewalls for random policies", () => {
  it("close and keep on every scene what their proofs say, for real packets and for the next audit", async function () {
    this.timeout(SCENES.length * POLICIES * 60_000);
    const total = { policies: 0, probes: 0, closed: 0, kept: 0, ordinary: 0 };
    const waiting = [...SCENES.entries()];
    const faults = [];
    async function takeScenes() {
      for (let next = waiting.shift(); next !== undefined && faults.length === 0; next = waiting.shift()) {
        const [index, scene] = next;
        const testbed = await createTestbed();
        try {
          const { ports, probes } = await prepare(testbed, scene);
          const policies = fc.sample(policiesFor(ports), {
            numRuns: POLICIES,
            seed: SEED * 100 + index,
            unbiased: true,
          });
          for (const [round, policy] of policies.entries()) {
            await useFreshSourcePorts(testbed, round);
            await tryPolicy(testbed, probes, policy, total);
          }
          await tryOrdinaryTraffic(testbed, policies[0], total);
        } catch (error) {
          error.message = `${scene}, seed ${SEED}: ${error.message}`;
          faults.push(error);
        } finally {
          await testbed.close();
        }
      }
    }
    await Promise.all(Array.from({ length: SCENES_AT_ONCE }, takeScenes));
    if (faults.length > 0) throw faults[0];
    console.log(`      ${JSON.stringify(total)}`);
    assert.ok(total.closed > total.policies * 10 && total.kept > total.policies * 3, "the policies decide too little");
    assert.ok(total.ordinary > SCENES.length * 3, "too little ordinary traffic passes the scenes' own rules");
  });
});
