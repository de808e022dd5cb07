import assert from "node:assert/strict";
import { join } from "node:path";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { startAgent } from "../agent/support.ts";
import { addBridge, listenersIn, listenersInSs, startContainer } from "../support/containers.ts";
import { createTestbed } from "../support/testbed.ts";

const tcp = (port, address = "0.0.0.0") => ({ protocol: "tcp", address, port });
const forward = (port, to) =>
  `iptables -t nat -A PREROUTING -p tcp -m addrtype --dst-type LOCAL --dport ${port} -j DNAT --to ${to}`;

describe("the listeners inside containers", () => {
  let testbed;
  let node;
  let containers;

  before(async () => {
    testbed = await createTestbed();
    node = testbed.node;
    await addBridge(node);
    containers = [
      await startContainer(node, 2, [tcp(80, "::"), tcp(3000, "127.0.0.1"), { ...tcp(53), protocol: "udp" }]),
      await startContainer(node, 3, [tcp(80), tcp(81, "172.17.0.3"), tcp(82, "::1")]),
      await startContainer(node, 4, []),
    ];
    await node.sh(
      [
        forward(8080, "172.17.0.2:80"),
        forward(8081, "172.17.0.2:3000"),
        forward(8082, "172.17.0.4:80"),
        forward(8083, "10.244.0.2:8080"),
      ].join("\n"),
    );
  });
  after(() => testbed.close());

  it("agree with ss in each, have their owners, and stay out of the node's ports", async () => {
    const { report } = await node.audit();
    assert.equal(report.complete, true);
    assert.deepEqual(
      report.containers.map(({ addresses }) => addresses),
      containers.map(({ address }) => [address]),
    );
    for (const [index, { pidOnHost }] of containers.entries()) {
      const found = report.containers[index];
      const ss = await node.output(["nsenter", `--target=${pidOnHost}`, "--net", "ss", "-Hlntu"]);
      assert.deepEqual(listenersIn(found), listenersInSs(ss));
      for (const { owner } of [found, ...found.listeners]) assert.equal(owner.pid, pidOnHost);
    }
    assert.equal(report.containers.flatMap(listenersIn).length, 6);
    assert.deepEqual(
      report.ports.map(({ port }) => port),
      [8080, 8081, 8082, 8083],
    );
  });

  it("name a forward's receiver exactly where a real packet is answered, and change no verdict", async () => {
    const { report } = await node.audit();
    const [answering, misbound, empty, elsewhere] = report.ports;
    for (const { port, receivers } of [answering, misbound, empty]) {
      assert.equal(receivers[0].listening, await testbed.outside.reaches("198.51.100.10", port), `${port}`);
    }
    assert.equal(answering.receivers[0].owner.pid, containers[0].pidOnHost);
    assert.equal(elsewhere.receivers, undefined);
    const silent = report.findings.filter(({ rule }) => rule === "forward-target-silent");
    assert.deepEqual(
      silent.map(({ severity, port }) => `${severity} ${port}`),
      ["info 8081", "info 8082"],
    );
    assert.match(silent[0].message, /172\.17\.0\.2:3000 .* listens only on 127\.0\.0\.1\.$/);

    const without = (await node.audit("--no-collector.containers")).report;
    assert.equal(without.containers, undefined);
    assert.deepEqual(
      without.ports.map(({ findings, ...port }) => port),
      report.ports.map(({ receivers, findings, ...port }) => port),
    );
  });

  it("take one line of the table and totals in metrics, with the detail in explain, the page and a snapshot", async () => {
    const printed = async (...words) => (await node.run([PORTSCOPE, ...words])).stdout;
    assert.match(await printed("--audit"), /^3 containers have 6 listeners/m);
    assert.match(await printed("explain", "8080"), /Leads to: 172\.17\.0\.2:80: server \(\S*python/);
    assert.match(await printed("explain", "3000"), /INSIDE CONTAINERS\n {2}tcp\/3000 of .*bound to 127\.0\.0\.1/);
    assert.match(await printed("--audit", "--output=html"), /<td>172\.17\.0\.3<\/td><td>tcp\/81<\/td>/);
    assert.deepEqual((await printed("--audit", "--output=prometheus")).match(/^portscope_container.*/gm), [
      "portscope_containers 3",
      'portscope_container_listeners{declared="true"} 0',
      'portscope_container_listeners{declared="false"} 0',
      'portscope_container_listeners{declared="unknown"} 6',
    ]);
    const snapshot = join(scratch({}), "node.json");
    await printed("snapshot", "--output-file", snapshot);
    assert.deepEqual(
      (await node.audit("--snapshot", snapshot)).report.containers,
      (await node.audit()).report.containers,
    );
  });

  it("are followed by the agent, and one that ends while it is read is no fault", async () => {
    const agent = startAgent(node);
    await agent.ready();
    const late = await startContainer(node, 5, [tcp(5555)]);
    const lateOnes = async () =>
      (await agent.report()).containers.flatMap(listenersIn).filter((row) => row.endsWith(" 5555"));
    await eventually(async () => assert.deepEqual(await lateOnes(), ["tcp 0.0.0.0 5555"]));
    await late.stop();
    await eventually(async () => assert.deepEqual(await lateOnes(), []));

    await node.sh(
      "for turn in $(seq 40); do for one in 1 2 3 4 5 6; do unshare --net sleep 0.0$one & done; wait; done",
    );
    assert.doesNotMatch(agent.stderr, /containers collector is (partial|failed)/);
    assert.equal(await agent.metric("scan_failures_total"), 0);
    await agent.stop();
  });
});
