import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { findView } from "../../../collectors/node/view.ts";
import { createOwnerCollector } from "../../../collectors/owners/collector.ts";
import { fakeNode, row } from "../fake-node.ts";

const SSH = row("00000000:0016", 70);
const VXLAN = row("00000000:2118", 80, { state: "07" });

function nodeWith({ tcp = [SSH], udp = [] } = {}) {
  const node = fakeNode();
  node.table("tcp", ...tcp);
  node.table("udp", ...udp);
  return node;
}

/** Not even root can list a file as a folder. */
const addUnreadableProcess = (node, pid) => node.write(`proc/${pid}/fd`, "");

/** The owner collector alone, for what only netlink tells of a listener. */
async function holderOf(node, details) {
  const listeners = [{ protocol: "tcp", address: "0.0.0.0", port: 22, inode: 70, uid: 0, ...details }];
  const collector = createOwnerCollector(findView(node.paths), "node1");
  return (await collector.read({ listeners, tunnelPorts: new Set([8472]), dropClosed: () => listeners })).facts
    .holders[70];
}

function addCgroup(node, path, members) {
  node.write("sys/fs/cgroup/cgroup.controllers", "");
  node.write(`sys/fs/cgroup/${path}/cgroup.procs`, members.join("\n"));
  return statSync(node.path(`sys/fs/cgroup/${path}`)).ino;
}

describe("a holder that is a container engine's", () => {
  const withFlags = (node, pid, ...words) => node.write(`proc/${pid}/cmdline`, `${words.join("\0")}\0`);

  it("is dockerd for the resolver's address, only where the node is a container", async () => {
    const node = nodeWith();
    node.link("proc/1/ns/pid", "pid:[4026532999]");
    assert.deepEqual(await holderOf(node, { address: "127.0.0.11" }), { process: "dockerd", outside: true });
    assert.equal(await holderOf(node, { address: "0.0.0.0" }), undefined);
    assert.equal(await holderOf(nodeWith(), { address: "127.0.0.11", uid: 1000 }), undefined);
  });

  it("is one of Talos's own services, known by its user, where Talos nests the pods' pid namespace", async () => {
    const node = nodeWith();
    node.write("proc/sys/kernel/osrelease", "6.18.9-talos\n");
    assert.equal(await holderOf(node, { address: "0.0.0.0", uid: 50 }), undefined);
    node.link("proc/1/ns/pid", "pid:[4026532999]");
    const service = { process: "a service of Talos", user: "50", outside: true };
    assert.deepEqual(await holderOf(node, { address: "0.0.0.0", uid: 50 }), service);
  });

  it("has the name of Podman's container, even if its conmon starts after the first scan", async () => {
    const node = nodeWith();
    node.addProcess(40, { name: "rootlessport", sockets: [5, 70] });
    node.link("proc/40/fd/3", "pipe:[9]");
    const scan = node.scanner();
    assert.equal((await scan()).owners.holders[70].container, undefined);
    for (const [pid, name, pipe] of [
      [41, "other", 8],
      [42, "wiki", 9],
    ]) {
      node.addProcess(pid, { name: "conmon" });
      node.link(`proc/${pid}/fd/5`, `pipe:[${pipe}]`);
      withFlags(node, pid, "conmon", "-n", name);
    }
    assert.equal((await scan()).owners.holders[70].container, "wiki");
  });
});

describe("a socket's holder", () => {
  it("has its process, executable, effective user and unit", async () => {
    const node = nodeWith();
    node.addProcess(40, { name: "a) (b\nc", uid: 105, cgroup: "0::/system.slice/db.service", sockets: [5, 70] });
    node.link("proc/40/exe", "/usr/bin/postgres (deleted)");
    const names = { process: "a) (b\nc", exe: "/usr/bin/postgres", user: "postgres", unit: "db.service" };
    assert.deepEqual((await node.scan()).owners.holders, { 70: { pid: 40, startTime: 40, fd: 4, ...names } });
  });

  it("has a number for a user that the host does not name", async () => {
    const node = nodeWith();
    node.addProcess(40, { uid: 65532, sockets: [70] });
    assert.equal((await node.scan()).owners.holders[70].user, "65532");
  });

  it("is the oldest that is not init, whatever its pid", async () => {
    const node = nodeWith();
    node.addProcess(1, { name: "systemd", sockets: [70] });
    node.addProcess(20, { name: "worker", started: 900, sockets: [70] });
    node.addProcess(30000, { name: "master", started: 800, sockets: [70] });
    assert.equal((await node.scan()).owners.holders[70].process, "master");
  });

  it("is found although others exit or cannot be read", async () => {
    const node = nodeWith();
    addUnreadableProcess(node, 20);
    node.link("proc/21", "gone");
    node.link("proc/22/fd/3", "socket:[70]");
    node.addProcess(40, { name: "sshd", sockets: [70] });
    const { owners, state } = await node.scan();
    assert.equal(owners.holders[70].process, "sshd");
    assert.equal(state.owners.status, "ok");
  });

  it("is sought in the socket's cgroup first, and then everywhere", async () => {
    const node = nodeWith();
    node.addProcess(20, { name: "outsider", sockets: [70] });
    node.addProcess(40, { name: "member", sockets: [70] });
    const cgroupId = addCgroup(node, "system.slice/ssh.service", [0, 40]);
    assert.equal((await holderOf(node, { cgroupId })).process, "member");
    node.remove("proc/40/fd/3");
    assert.equal((await holderOf(node, { cgroupId })).process, "outsider");
  });

  it("is found amid a process's connections, and so is the parent that it came from", async () => {
    const connections = Array.from({ length: 100 }, (_, index) => 1000 + index);
    const node = nodeWith();
    node.addProcess(40, { name: "master", sockets: [...connections, 70, ...connections] });
    assert.equal((await node.scan()).owners.holders[70].fd, 103);
    node.addProcess(41, { name: "shell", parent: 40 });
    node.addProcess(42, { name: "worker", parent: 41, sockets: [70] });
    assert.equal((await node.scan()).owners.holders[70].process, "master");
  });

  it("shows a move to another cgroup within two scans, whatever its pid", async () => {
    for (const pid of [40, 41]) {
      const node = nodeWith();
      node.addProcess(pid, { sockets: [70] });
      const scan = node.scanner();
      await scan();
      node.write(`proc/${pid}/cgroup`, "0::/system.slice/moved.service\n");
      await scan();
      assert.equal((await scan()).owners.holders[70].unit, "moved.service");
    }
  });

  it("is remembered, so that a warm scan searches no process", async () => {
    const node = nodeWith();
    node.addProcess(40, { sockets: [70] });
    const scan = node.scanner();
    const first = await scan();
    // A search would prefer this older process.
    node.addProcess(20, { sockets: [70] });
    assert.equal((await scan()).owners, first.owners);
    node.remove("proc/40");
    assert.equal((await scan()).owners.holders[70].pid, 20);
  });
});

describe("a socket that no process holds", () => {
  it("is the kernel's after a complete search", async () => {
    const { owners, state } = await nodeWith({ tcp: [], udp: [VXLAN] }).scan();
    assert.deepEqual(owners.holders, { 80: { kernel: true } });
    assert.equal(state.owners.status, "ok");
  });

  it("has an unknown owner while a process cannot be read, and no longer", async () => {
    const node = nodeWith({ tcp: [], udp: [VXLAN] });
    addUnreadableProcess(node, 20);
    const scan = node.scanner();
    for (let count = 0; count < 10; count++) {
      const { owners, state } = await scan();
      assert.deepEqual(owners.holders, {});
      assert.equal(state.owners.status, "partial");
      assert.match(state.owners.detail, /The owner of 1 socket is unknown: some processes may not be read/);
    }
    node.remove("proc/20");
    assert.deepEqual((await scan()).owners.holders, { 80: { kernel: true } });
  });

  it("is not the kernel's when a user made it", async () => {
    const { owners, state } = await nodeWith({ tcp: [row("00000000:1F90", 70, { uid: 1000 })] }).scan();
    assert.deepEqual(owners.holders, {});
    assert.equal(state.owners.status, "partial");
  });

  it("is the kernel's when it is a tunnel's, whoever made the device", async () => {
    assert.deepEqual(await holderOf(nodeWith(), { protocol: "udp", uid: 998, tunnelLike: true }), { kernel: true });
  });

  it("needs no search when it is a tunnel device's, unless a user or another port only makes it look so", async () => {
    const node = nodeWith();
    node.addProcess(40, { name: "lookalike", sockets: [70] });
    const tunnel = { protocol: "udp", port: 8472, tunnelLike: true };
    assert.deepEqual(await holderOf(node, tunnel), { kernel: true });
    for (const difference of [{ uid: 1000 }, { port: 5353 }, { tunnelLike: false }, { address: "127.0.0.1" }]) {
      assert.equal((await holderOf(node, { ...tunnel, ...difference })).process, "lookalike");
    }
  });

  it("is not the kernel's when its holder may be above our pid namespace", async () => {
    const node = nodeWith();
    assert.deepEqual((await node.scan()).owners.holders, { 70: { kernel: true } });
    node.link("proc/1/ns/pid", "pid:[4026532500]");
    const { owners, state } = await node.scan();
    assert.deepEqual(owners.holders, {});
    assert.match(state.owners.detail, /hostPID/);
  });
});

describe("a socket that init holds for a service", () => {
  const UNITS = "root/usr/lib/systemd/system";
  function activated(files) {
    const node = nodeWith();
    node.addProcess(1, { name: "systemd", cgroup: "0::/init.scope", sockets: [70] });
    for (const [path, text] of Object.entries(files)) node.write(path, text);
    return node;
  }
  const unitOf = async (files) => (await activated(files).scan()).owners.holders[70].unit;

  it("has the same unit before the service starts, while it runs and after it stops", async () => {
    const node = activated({ [`${UNITS}/ssh.socket`]: "[Socket]\nListenStream=22\n" });
    const scan = node.scanner();
    const owner = async () => {
      const { process, unit } = (await scan()).owners.holders[70];
      return `${process} ${unit}`;
    };
    assert.equal(await owner(), "systemd ssh.service");
    node.addProcess(50, { name: "(sshd)", cgroup: "0::/init.scope", sockets: [70] });
    assert.equal(await owner(), "systemd ssh.service");
    node.addProcess(50, { name: "sshd", cgroup: "0::/system.slice/ssh.service", sockets: [70] });
    assert.equal(await owner(), "sshd ssh.service");
    node.remove("proc/50");
    assert.equal(await owner(), "systemd ssh.service");
  });

  it("follows Service=, Accept= and drop-ins", async () => {
    assert.equal(await unitOf({ [`${UNITS}/a.socket`]: "ListenStream = [::]:22\nService=b.service" }), "b.service");
    assert.equal(await unitOf({ [`${UNITS}/a.socket`]: "ListenStream=0.0.0.0:22\nAccept=yes" }), "a.socket");
    const moved = (from, to) => ({
      [`${UNITS}/a.socket`]: `ListenStream=${from}`,
      "root/etc/systemd/system/a.socket.d/port.conf": `ListenStream=\nListenStream=${to}`,
    });
    assert.equal(await unitOf(moved(2222, 22)), "a.service");
    assert.equal(await unitOf(moved(22, 2222)), undefined);
    assert.equal(await unitOf({ [`${UNITS}/a.socket`]: "ListenDatagram=22" }), undefined);
  });

  it("does not guess between two units on one port, but trusts the enabled one or the socket's cgroup", async () => {
    const rivals = { [`${UNITS}/a.socket`]: "ListenStream=22", [`${UNITS}/b.socket`]: "ListenStream=22" };
    assert.equal(await unitOf(rivals), undefined);
    assert.equal(await unitOf({ ...rivals, "root/etc/systemd/system/sockets.target.wants/a.socket": "" }), "a.service");
    const node = activated(rivals);
    assert.equal((await holderOf(node, { cgroupId: addCgroup(node, "system.slice/b.socket", []) })).unit, "b.service");
  });
});
