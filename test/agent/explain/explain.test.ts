import assert from "node:assert/strict";
import { join } from "node:path";
import { parsePortQuery } from "../../../agent/cli/commands/explain.ts";
import { nodeFacts } from "../../support/node-facts.ts";
import { PORTSCOPE, run } from "../../support/processes.ts";
import { sceneSnapshot } from "../../support/scenes.ts";
import { scratch } from "../../support/scratch.ts";

function explain(snapshot, port, policy) {
  const text =
    typeof snapshot === "string" ? sceneSnapshot(snapshot) : JSON.stringify({ snapshotVersion: 2, ...snapshot });
  const folder = scratch({ "node.json": text, "policy.yaml": policy ?? "" });
  return run([
    PORTSCOPE,
    "explain",
    port,
    "--snapshot",
    join(folder, "node.json"),
    ...(policy ? ["--policy", join(folder, "policy.yaml")] : []),
  ]);
}

function assertInOrder(text, parts) {
  let from = 0;
  for (const part of parts) {
    from = text.indexOf(part, from);
    assert.ok(from >= 0, `${part} is missing, or out of order, in:\n${text}`);
  }
}

describe("explain", () => {
  it("follows a NodePort through iptables, and gives the finding with its fix", async () => {
    const { code, stdout } = await explain(
      "k134-iptables-default",
      "tcp/30080",
      "version: 1\nnodePorts: { scope: loopback }",
    );
    assert.equal(code, 0);
    assertInOrder(stdout, [
      "tcp/30080 is a NodePort of default/web",
      "nodeport-out-of-scope/tcp/30080/default/web",
      "nodePortAddresses",
      "198.51.100.10 on eth0: open",
      "iptables -t nat",
      "-A PREROUTING -m comment",
      '-A KUBE-NODEPORTS -p tcp -m comment --comment "default/web:p"',
      "-j DNAT --to-destination 10.244.0.2:8080",
      "=> forwarded to 10.244.0.2:8080 through cni0",
      "THROUGH ANOTHER INTERFACE",
      "127.0.0.1 on eth0: open",
    ]);
  });

  it("tells each group of sources its own story, in nft's syntax", async () => {
    const { stdout } = await explain("k134-nftables-default", "8444");
    assertInOrder(stdout, [
      "198.51.100.10 on eth0: restricted from 10.77.0.0/24",
      "from 10.77.0.0/24:",
      "=> forwarded to 10.244.0.2:8080",
      "from everyone but 10.77.0.0/24:",
      "nft list chain ip kube-proxy firewall-check",
      "ip saddr != { 10.77.0.0/24, 198.51.100.10 } drop",
      "=> refused",
    ]);
  });

  it("shows the policy that blocks a socket, and the entry that allows it", async () => {
    const { stdout } = await explain(
      "host-ufw",
      "tcp/6379",
      "version: 1\nallow:\n  - { ports: 6379, reason: Cache, approver: platform }",
    );
    assertInOrder(stdout, [
      "Socket:   bound to ::",
      "policy.yaml:3; Cache; approved by platform",
      "=> delivered to redis-server",
      "on eth0: blocked",
      "-P INPUT DROP",
    ]);
  });

  it("keeps a rule's comment as text", async () => {
    const { stdout } = await explain(
      nodeFacts({
        listeners: [22],
        iptables: { filter: ['-A INPUT -m comment --comment "\x1b[2Jgone\nopen" -j DROP'] },
      }),
      "22",
    );
    assert.ok(stdout.includes('"\\x1b[2Jgone\\x0aopen"') && !stdout.includes("\x1b"));
  });

  it("calls a port closed only when nothing was missed", async () => {
    assert.deepEqual(await explain("host-ufw", "udp/9").then(({ code, stdout }) => [code, stdout]), [
      0,
      "Nothing on node-a listens on or forwards udp/9.\n",
    ]);
    const failed = { name: "netfilter", status: "failed", detail: "nft crashed." };
    const collectors = nodeFacts().collectors.map((state) => (state.name === failed.name ? failed : state));
    const { code, stdout } = await explain(nodeFacts({ collectors, netfilter: undefined }), "udp/9");
    assert.equal(code, 3);
    assertInOrder(stdout, ["the audit is incomplete", "NOT SEEN", "nft crashed."]);
  });

  it("takes a port as people write it, and refuses what is none", () => {
    for (const text of ["tcp/80", "TCP/80", "80/tcp", "tcp:80"])
      assert.deepEqual(parsePortQuery(text), { protocol: "tcp", port: 80 });
    for (const text of ["icmp/1", "tcp/0", "tcp/65536", "tcp/", "http", "tcp/80/udp"])
      assert.throws(() => parsePortQuery(text), /is no port/);
  });
});
