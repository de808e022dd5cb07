import assert from "node:assert/strict";
import { claimFor } from "../../support/claims.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { holdBpf, refusing } from "../support/bpf.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";
import { installCopy } from "./support.ts";

const [REDIS, REDIS_V6] = LINKS.outside.node.map((address) => ({
  protocol: "tcp",
  address,
  port: 6379,
  from: "outside",
}));

describe("an audit that cannot see, while Redis answers from outside", () => {
  const [withoutKoffi, withoutItsNativeHalf] = [installCopy([]), installCopy(["koffi"])];
  let testbed;
  beforeEach(async () => {
    testbed = await createTestbed();
  });
  afterEach(() => testbed.close());

  async function audit(command, ...flags) {
    const { code, stdout, stderr } = await testbed.node.run([...command, "--audit", "--output=json", ...flags]);
    assert.ok(stdout.startsWith("{"), `the audit exited with ${code} and no report: ${stderr}`);
    const report = JSON.parse(stdout);
    return { code, ...report, state: Object.fromEntries(report.collectors.map((state) => [state.name, state])) };
  }

  const statusesOf = ({ state }) => ["sockets", "network", "netfilter", "bpf"].map((name) => state[name].status);

  /** Redis listens on 127.0.0.1, and a program hands it what comes from outside. */
  async function steerToRedis() {
    await holdBpf(testbed.node, { programs: [{ hook: "sk_lookup", does: "steer", port: 6379 }] }, "steerer");
    assert.deepEqual(await testbed.outside.probe([REDIS], 10), [true]);
  }

  /** The rule shuts IPv4 alone, which nft's own listing leaves out. */
  async function guardIpv4() {
    await testbed.node.listen([{ ...REDIS, address: "::" }], "redis-server");
    await testbed.node.sh(`nft 'add table inet t; add chain inet t in { type filter hook input priority 0; };
      add rule inet t in meta nfproto ipv4 tcp dport 6379 reject with tcp reset'`);
    assert.deepEqual(await testbed.outside.probe([REDIS, REDIS_V6], 10), [false, true]);
  }

  for (const arrange of [steerToRedis, guardIpv4]) {
    it(`without koffi, lists the sockets, says why it sees no more, and exits 3: ${arrange.name}`, async () => {
      await arrange();
      for (const command of [withoutKoffi, withoutItsNativeHalf]) {
        const report = await audit(command);
        assert.deepEqual([report.code, report.complete], [3, false]);
        assert.deepEqual(statusesOf(report), ["ok", "failed", "failed", "failed"]);
        assert.deepEqual(
          report.ports.map(({ port }) => port),
          [6379],
        );
        assert.match(report.state.sockets.detail, /Read from \/proc/);
        assert.match(report.state.network.detail, /koffi package.* does not load.*Install/);
      }
    });
  }

  it("with --no-netlink, still sees the program", async () => {
    await steerToRedis();
    const { code, state } = await audit([PORTSCOPE], "--no-netlink");
    assert.equal(code, 3);
    assert.match(state.bpf.detail, /sk_lookup program \d+ \(held by steerer\)/);
  });

  it("with --no-netlink, still sees that the rule is for IPv4 alone", async () => {
    await guardIpv4();
    const { code, complete, ports } = await audit([PORTSCOPE], "--no-netlink");
    assert.deepEqual([code, complete, claimFor(ports, REDIS), claimFor(ports, REDIS_V6)], [1, true, false, true]);
  });

  for (const [call, errno] of [
    ["netlink", "EAFNOSUPPORT"],
    ["send", "ENOBUFS"],
  ]) {
    it(`names the error when ${call} is refused with ${errno}, and still lists the sockets`, async () => {
      await guardIpv4();
      const report = await audit([...refusing(call, errno), PORTSCOPE]);
      assert.deepEqual([report.code, statusesOf(report)], [3, ["ok", "failed", "failed", "failed"]]);
      assert.match(report.state.network.detail, new RegExp(`netlink answered ${errno}`));
      assert.equal(report.ports[0].owner.process, "redis-server");
      assert.ok(report.ports[0].reach.every(({ verdict }) => verdict === "unknown"));
    });
  }

  it("is incomplete with whatever errno seccomp refuses bpf()", async () => {
    await steerToRedis();
    for (const errno of ["EPERM", "EACCES", "ENOSYS", "EINVAL", "ENODEV", "ENOENT", "EBADF", "4000", "0"]) {
      const { code, complete, state } = await audit([...refusing("bpf", errno), PORTSCOPE]);
      assert.deepEqual([code, complete, state.bpf.status], [3, false, "partial"], errno);
      assert.match(state.bpf.detail, /tcx and sk_lookup were not looked for.*assume-empty=tcx,sk_lookup/);
    }
  });

  it("is complete without bpf() once the operator has vouched for every hook, and says so", async () => {
    const auditWith = (flag) => audit([...refusing("bpf", "ENOSYS"), PORTSCOPE], `--collector.bpf.${flag}`);
    for (const flag of ["assume-empty=tcx", "assume-empty=sk_lookup", "ignore=sk_lookup,tcx:eth9"])
      assert.equal((await auditWith(flag)).code, 3, flag);
    const { interfaces } = JSON.parse(await testbed.node.output([PORTSCOPE, "snapshot"])).network;
    const places = interfaces.filter(({ zone }) => zone === "external").map(({ name }) => `tcx:${name}`);
    for (const flag of ["assume-empty=tcx,sk_lookup", `ignore=sk_lookup,${places}`]) {
      const { code, state } = await auditWith(flag);
      assert.equal(code, 0, flag);
      assert.match(state.bpf.detail, /not looked for.*has vouched/);
    }
    const asInTheChart = ["env", "PORTSCOPE_COLLECTOR_BPF_ASSUME_EMPTY=tcx,sk_lookup"];
    assert.equal((await audit([...asInTheChart, ...refusing("bpf", "EPERM"), PORTSCOPE])).code, 0);
  });

  it("does not take a hook for empty where it can see a program on it", async () => {
    await steerToRedis();
    assert.equal((await audit([PORTSCOPE], "--collector.bpf.assume-empty=tcx,sk_lookup")).code, 3);
  });

  it("is complete without bpf() where the kernel's symbols show no such hooks, but not where they are hidden", async () => {
    const auditWithSymbols = async (filter) => {
      await testbed.node.sh(`${filter} </proc/kallsyms >/run/symbols; mount --bind /run/symbols /proc/kallsyms`);
      const { code, state } = await audit([...refusing("bpf", "EPERM"), PORTSCOPE]);
      await testbed.node.sh("umount /proc/kallsyms");
      return [code, /Programs on (.*?) were/.exec(state.bpf.detail)?.[1]];
    };
    assert.deepEqual(await auditWithSymbols("grep -v -e tcx_ -e sk_lookup"), [0, undefined]);
    assert.deepEqual(await auditWithSymbols("grep -v tcx_"), [3, "sk_lookup"]);
    assert.deepEqual(await auditWithSymbols("true"), [3, "tcx and sk_lookup"]);
  });

  it("does not take OVN-Kubernetes for absent because /sys does not show it", async () => {
    await testbed.node.sh("ip link add ovn-k8s-mp0 type bridge; mkdir /run/no-sys");
    const { code, state } = await audit([PORTSCOPE], "--path.sysfs=/run/no-sys");
    assert.deepEqual([code, state.openflow.status], [3, "partial"]);
  });

  it("does not take the containers for absent where their processes are hidden", async () => {
    await testbed.node.sh("mount -o remount,hidepid=invisible /proc");
    const asNobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
    const { state } = await audit([...asNobody, ...withoutKoffi]);
    assert.equal(state.containers.status, "partial");
    assert.match(state.containers.detail, /hidepid/);
  });

  it("counts the programs as switched off with the network, and writes a snapshot that opens", async () => {
    const flags = ["--no-collector.network", "--no-collector.netfilter"];
    await testbed.node.sh(`${PORTSCOPE} snapshot ${flags.join(" ")} >/run/snapshot.json`);
    const { complete, state } = await audit([PORTSCOPE], "--snapshot=/run/snapshot.json");
    assert.deepEqual([complete, state.bpf.status], [true, "disabled"]);
  });
});
