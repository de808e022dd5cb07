import assert from "node:assert/strict";
import { eventually } from "../../support/eventually.ts";
import { AS_NOBODY, PORTSCOPE } from "../../support/processes.ts";
import { ADD_VXLAN, installCopy, onHost, startActor, startScanner } from "./support.ts";

async function prepare(host) {
  await host.sh(`${ADD_VXLAN}
    ip link add eth0 up type veth peer name eth1; ip link set eth1 up
    ip address add 198.51.100.10/24 dev eth0; ip route add default via 198.51.100.1`);
  await host.listen([{ protocol: "tcp", address: "0.0.0.0", port: 7000 }], "theirs");
}

function summarise(report) {
  return {
    complete: report.complete,
    state: Object.fromEntries(report.collectors.map((state) => [state.name, state])),
    owners: Object.fromEntries(
      report.ports.map(({ port, owner }) => [port, owner.process ?? (owner.kernel ? "kernel" : "?")]),
    ),
    verdict: report.ports.find(({ port }) => port === 7000)?.reach.find(({ address }) => address === "198.51.100.10")
      ?.verdict,
  };
}

async function audit(host, command, ...flags) {
  const { code, stdout, stderr } = await host.run([...command, "--audit", "--output", "json", ...flags]);
  assert.doesNotMatch(stderr, /\n +at /);
  assert.ok(stdout.startsWith("{"), `the audit exited with ${code} and no report: ${stderr}`);
  return { code, ...summarise(JSON.parse(stdout)) };
}

const onPreparedHost = (test) =>
  onHost(async (host) => {
    await prepare(host);
    await test(host);
  });

describe("an audit of a host with something missing", () => {
  const ALL_OWNERS = { 7000: "theirs", 8472: "kernel" };
  const copy = installCopy();

  it(
    "is complete in namespaces of its own, with IPv6 on or off",
    onPreparedHost(async (host) => {
      for (const off of [0, 1]) {
        await host.sh(`sysctl -qw net.ipv6.conf.all.disable_ipv6=${off}`);
        const { complete, owners, verdict, state } = await audit(host, [PORTSCOPE]);
        assert.deepEqual([complete, owners, verdict, state.sockets.detail], [true, ALL_OWNERS, "open", undefined]);
      }
    }),
  );

  it(
    "names the same system in an audit, from os-release, as in the agent, from systeminformation",
    onHost(async (host) => {
      const { node } = (await host.audit()).report;
      assert.ok((await host.sh('. /etc/os-release; echo "$PRETTY_NAME"')).startsWith(node.os), node.os);
      assert.equal((await startScanner(host)()).node.os, node.os);
    }),
  );

  it(
    "lists what it can without root, and says what sudo would add",
    onPreparedHost(async (host) => {
      await startActor(host, 'held = listen(7001); rename("ours"); done(); wait()', AS_NOBODY)();
      const { code, owners, state } = await audit(host, [...AS_NOBODY, ...copy]);
      assert.deepEqual([code, owners, state.sockets.status], [3, { 7000: "?", 7001: "ours", 8472: "?" }, "ok"]);
      assert.match(state.owners.detail, /The owners of 2 sockets are unknown.*With sudo/);
    }),
  );

  it(
    "names the capability that root lacks",
    onPreparedHost(async (host) => {
      const { code, owners, state } = await audit(host, ["setpriv", "--bounding-set=-sys_ptrace", PORTSCOPE]);
      assert.deepEqual([code, owners], [3, { 7000: "?", 8472: "?" }]);
      assert.match(state.owners.detail, /SYS_PTRACE/);
    }),
  );

  for (const hidepid of ["noaccess", "invisible"]) {
    it(
      `is complete for root under hidepid=${hidepid}, and says why it is not for others`,
      onPreparedHost(async (host) => {
        await host.sh(`mount -o remount,hidepid=${hidepid} /proc`);
        assert.deepEqual((await audit(host, [PORTSCOPE])).owners, ALL_OWNERS);
        const { code, owners, state } = await audit(host, [...AS_NOBODY, ...copy]);
        assert.deepEqual([code, owners], [3, { 7000: "?", 8472: "?" }]);
        assert.match(state.owners.detail, /hidepid/);
      }),
    );
  }

  it(
    "recovers in the agent when hidepid is lifted",
    onPreparedHost(async (host) => {
      await host.sh("mount -o remount,hidepid=invisible /proc");
      host.start([...AS_NOBODY, ...copy, "--interval", "100ms", "--web.enable-reports"]);
      const sockets = async () =>
        summarise(JSON.parse(await host.sh("curl -sf --noproxy '*' http://127.0.0.1:10710/api/v1/report"))).state
          .sockets;
      await eventually(async () => assert.match((await sockets()).detail, /hidepid/));
      await host.sh("mount -o remount,hidepid=off /proc");
      await eventually(async () => assert.equal((await sockets()).status, "ok"));
    }),
  );

  it(
    "lists the node's sockets from another network namespace, but not that namespace's routes or rules",
    onPreparedHost(async (host) => {
      const { code, owners, state } = await audit(host, ["unshare", "--net", PORTSCOPE]);
      assert.deepEqual([code, owners], [3, ALL_OWNERS]);
      assert.deepEqual(
        ["sockets", "network", "netfilter"].map((name) => state[name].status),
        ["partial", "failed", "failed"],
      );
      const unprivileged = await audit(host, ["unshare", "--net", ...AS_NOBODY, ...copy]);
      assert.match(unprivileged.state.sockets.detail, /another network namespace/);
    }),
  );

  it(
    "is complete from a container that has the node's /proc mounted elsewhere",
    onPreparedHost(async (host) => {
      await host.sh("mkdir /run/host-proc; mount --bind /proc /run/host-proc");
      const container = ["unshare", "--pid", "--fork", "--mount-proc", PORTSCOPE];
      const { complete, owners } = await audit(host, container, "--path.procfs", "/run/host-proc");
      assert.deepEqual([complete, owners], [true, ALL_OWNERS]);
    }),
  );

  it(
    "is incomplete in a pod without hostPID",
    onPreparedHost(async (host) => {
      const pod = ["env", "KUBERNETES_SERVICE_HOST=127.0.0.1", "unshare", "--pid", "--fork", "--mount-proc", PORTSCOPE];
      const { code, owners, state } = await audit(host, pod);
      assert.deepEqual([code, owners], [3, { 7000: "?", 8472: "?" }]);
      assert.match(state.sockets.detail, /hostPID/);
    }),
  );
});
