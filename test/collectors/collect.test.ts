import assert from "node:assert/strict";
import { readlinkSync } from "node:fs";
import { loadFactsSchema } from "../../collectors/facts.ts";
import { parseOsRelease } from "../../collectors/node/identity.ts";
import { findView } from "../../collectors/node/view.ts";
import { fakeNode, row, TABLE_HEADER } from "./fake-node.ts";

const POD = "83f88e71-796d-4a3b-a93f-a9c0a9407acd";
const hostsMount = (uid) => `9 8 254:0 /var/lib/kubelet/pods/${uid}/etc-hosts /etc/hosts rw - ext4 /dev/vda rw\n`;

function nodeWithSsh() {
  const node = fakeNode();
  node.table("tcp", row("00000000:0016", 70));
  node.addProcess(40, { name: "sshd", sockets: [70] });
  return node;
}

describe("collecting a node's facts", () => {
  const HOST = ["sockets", "owners", "network"];

  it("reads a copy of /proc, and never our own kernel in its place", async () => {
    const { durations, state, ...facts } = await nodeWithSsh().scan([...HOST, "netfilter"]);
    assert.deepEqual((await loadFactsSchema()).parse(facts), facts);
    assert.deepEqual(
      facts.collectors.slice(0, 7).map(({ status }) => status),
      ["ok", "ok", "disabled", "failed", "failed", "disabled", "disabled"],
    );
    assert.match(state.netfilter.detail, /--no-collector\.netfilter/);
    assert.match(state.network.detail, /--no-collector\.network/);
    assert.deepEqual(
      [facts.network, facts.netfilter, facts.owners.holders[70].process],
      [undefined, undefined, "sshd"],
    );
    assert.deepEqual(Object.keys(durations).sort(), [...HOST, "netfilter"].sort());
  });

  it("keeps each part the same object until it changes", async () => {
    const node = nodeWithSsh();
    const scan = node.scanner(HOST);
    const [first, second] = [await scan(), await scan()];
    node.addProcess(40, { name: "other", sockets: [70] });
    const third = await scan();
    assert.deepEqual(
      HOST.filter((part) => first[part] !== second[part]),
      [],
    );
    assert.deepEqual(
      HOST.filter((part) => second[part] !== third[part]),
      ["owners"],
    );
  });

  it("fails on a folder that is no /proc", async () => {
    const node = fakeNode();
    node.remove("proc");
    const { state, sockets } = await node.scan(HOST);
    assert.deepEqual([state.sockets.status, state.network.status, sockets], ["failed", "failed", undefined]);
  });
});

describe("the node's view and a container's", () => {
  it("reads pid 1's tables, not the reader's, and does not pass as the node from another namespace", async () => {
    const node = nodeWithSsh();
    node.write("proc/net/tcp", TABLE_HEADER + row("00000000:1F90", 71));
    node.link("proc/1/ns/net", "net:[1]");
    const { sockets, state } = await node.scan(["sockets", "netfilter"]);
    assert.deepEqual(
      sockets.listeners.map(({ port }) => port),
      [22],
    );
    assert.deepEqual([state.sockets.status, state.netfilter.status], ["partial", "failed"]);
    assert.match(state.sockets.detail, /hostNetwork/);
    assert.equal((await node.scan(["owners"])).state.owners.status, "partial");
  });

  it("shares the network of a copy that names our namespace", () => {
    const node = fakeNode();
    node.link("proc/1/ns/net", readlinkSync("/proc/self/ns/net"));
    assert.equal(findView(node.paths).sharesNetwork, true);
  });

  const signs = {
    "the kubelet's mounts": { "self/mountinfo": hostsMount(POD), "1/mountinfo": hostsMount(POD) },
    "its cgroup": { "self/cgroup": `0::/kubepods/pod${POD}/a\n`, "1/cgroup": `0::/kubepods/pod${POD}/b\n` },
    "a shared sandbox": {
      "self/mountinfo": hostsMount(POD),
      "1/cgroup": `0::/../cri-containerd-${"a".repeat(64)}.scope\n`,
    },
    "its environment": {
      "self/environ": "KUBERNETES_SERVICE_HOST=a\0",
      "1/environ": "A=b\0KUBERNETES_SERVICE_HOST=a\0",
    },
  };
  for (const [name, files] of Object.entries(signs)) {
    it(`knows by ${name} that pid 1 is in our pod`, async () => {
      const node = fakeNode();
      node.table("udp", row("00000000:2118", 80, { state: "07" }));
      for (const [path, text] of Object.entries(files)) node.write(`proc/${path}`, text);
      const { state, owners } = await node.scan();
      assert.equal(state.sockets.status, "partial");
      assert.match(state.sockets.detail, /hostPID/);
      assert.deepEqual(owners.holders, {});
    });
  }

  it("is the node's in a pod with hostPID, even on a node that is itself in a pod", async () => {
    const node = fakeNode();
    node.write("proc/self/mountinfo", hostsMount(POD));
    node.write("proc/self/environ", "KUBERNETES_SERVICE_HOST=a\0");
    node.write("proc/1/mountinfo", hostsMount(POD.replace("83", "94")));
    assert.equal((await node.scan()).state.sockets.status, "ok");
  });
});

describe("the node's identity", () => {
  it("is the host's, through an absolute link that would lead to our own files", async () => {
    const node = fakeNode();
    node.link("root/etc/os-release", "/usr/lib/os-release");
    node.write("root/usr/lib/os-release", 'NAME=Flatcar\nPRETTY_NAME="Flatcar Container Linux 4081.2.0 (Oklo)"\n');
    node.write("proc/sys/kernel/osrelease", "6.6.60-flatcar\n");
    assert.deepEqual((await node.scan()).node, {
      name: "node1",
      os: "Flatcar Container Linux 4081.2.0",
      kernel: "6.6.60-flatcar",
    });
  });

  it("has an unknown system, not the image's, where the host's files are out of reach", async () => {
    const node = fakeNode();
    node.paths.rootfs = "/";
    node.write("proc/1/mountinfo", "20 1 999:9 /elsewhere / rw - ext4 /dev/vda rw\n");
    assert.equal((await node.scan()).node.os, "unknown");
  });

  it("does without PRETTY_NAME", () => {
    assert.equal(parseOsRelease("NAME='Alpine Linux'\nVERSION_ID=3.20\n"), "Alpine Linux 3.20");
    assert.equal(parseOsRelease(""), undefined);
  });
});
