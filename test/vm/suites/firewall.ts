import assert from "node:assert/strict";
import { reachFindings } from "../../support/firewall.ts";
import { stringify } from "../../support/yaml.ts";
import { LINKS, patiently } from "../support/guest.ts";
import { assertAgreesWithPackets } from "../support/packets.ts";
import { assertComplete } from "../support/report.ts";

const FLAGS = "--policy /root/firewall-policy.yaml --kubeconfig /etc/kubernetes/kubelet.conf";
const ADDRESSES = Object.values(LINKS).flatMap(({ guest }) => guest);
const EXCEPTED = [
  { protocol: "tcp", port: 30081 },
  { protocol: "sctp", port: 30076 },
];
const NOT_ALLOWED = [
  ...[30080, 7005, 8080].map((port) => ({ protocol: "tcp", port })),
  { protocol: "udp", port: 30053 },
  { protocol: "sctp", port: 7006 },
];

function writePolicy({ guest }, allow) {
  const services = ["web-local", "sctp-dual"].map((service) => ({ namespace: "default", service, scope: ["any"] }));
  const policy = { version: 1, nodePorts: { scope: ["loopback"], services }, allow };
  return guest.write("/root/firewall-policy.yaml", stringify(policy));
}

export function itClosesNodePortsUnderIpvs(node) {
  after(() => node.guest.run("nft delete table inet portscope_policy"));

  it("refuses to lock out the SSH session that it runs in, even where sudo has hidden it", async () => {
    await writePolicy(node, [{ ports: 22, from: "private" }]);
    const { code, stdout, stderr } = await node.guest.run(`env -u SSH_CONNECTION portscope firewall ${FLAGS}`);
    assert.deepEqual([code, stdout], [2, ""], stderr);
    assert.match(stderr, /198\.51\.100\.1 is connected to 198\.51\.100\.20 port 22/);
  });

  it("closes 30080 by every way in and leaves the excepted Services open, and the next audit agrees", async () => {
    const { guest, cluster, neighbours } = node;
    const { clusterIP } = (await cluster.get("service", "web")).spec;
    await neighbours.eth1.sh(`ip route replace ${clusterIP} via ${LINKS.eth1.guest[0]}`);
    await patiently(async () => assert.ok(await neighbours.eth0.reaches(LINKS.eth0.guest[0], 30080)));
    await writePolicy(node, []);
    await guest.sh(`portscope firewall ${FLAGS} >/root/firewall.nft; nft -f - </root/firewall.nft`);

    const report = JSON.parse(await guest.sh(`portscope --audit --output json --fail-on never ${FLAGS}`));
    assertComplete(report);
    assert.equal(report.nodePorts.mode, "ipvs");
    assert.deepEqual(reachFindings(report), []);
    const podPid = Number(await guest.sh("pgrep --oldest --full 'udp[.]bind'"));
    const answered = await assertAgreesWithPackets(node, report, [...EXCEPTED, ...NOT_ALLOWED], podPid);
    const allowed = EXCEPTED.flatMap(({ protocol, port }) =>
      ADDRESSES.flatMap((address) =>
        Object.keys(LINKS).map((from) => `${protocol}/${port} at ${address} from ${from}`),
      ),
    );
    assert.deepEqual([...answered].filter((path) => / from eth\d$/.test(path)).sort(), allowed.sort());
    assert.ok(answered.has("tcp/30080 at 10.244.0.1 from cni0"));
    await patiently(async () => assert.ok(await neighbours.eth1.reaches(clusterIP, 80), "a ClusterIP passes"), 60);
  });
}
