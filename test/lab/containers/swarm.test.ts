import assert from "node:assert/strict";
import { createTestbed, LINKS } from "../support/testbed.ts";

describe("the socket with which dockerd holds a port of Swarm's ingress", () => {
  let testbed;
  before(async () => {
    testbed = await createTestbed();
  });
  after(() => testbed.close());

  it("is part of the published port, where another program's is a conflict", async () => {
    const { node, outside } = testbed;
    await node.sh(`
      iptables -t nat -N DOCKER-INGRESS
      iptables -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER-INGRESS
      iptables -t nat -A DOCKER-INGRESS -p tcp --dport 8088 -j DNAT --to ${LINKS.pod.own[0]}:8080
      iptables -t nat -A DOCKER-INGRESS -p tcp --dport 8089 -j DNAT --to ${LINKS.pod.own[0]}:8080`);
    await node.listen([{ protocol: "tcp", address: "::", port: 8088 }], "dockerd");
    await node.listen([{ protocol: "tcp", address: "::", port: 8089 }], "nginx");
    assert.equal(await outside.reaches(LINKS.outside.node[0], 8088), true);
    const { ports, findings } = (await node.audit()).report;
    assert.deepEqual(
      ports.filter(({ port }) => port === 8088).map(({ kind }) => kind),
      ["docker"],
    );
    assert.deepEqual(
      findings.filter(({ rule }) => rule === "forward-conflict").map(({ port }) => port),
      [8089],
    );
  });
});
