import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startActor } from "../../test/lab/host/support.ts";
import { startAgent } from "../agent.ts";
import { againstTarget, overBaseline } from "../format.ts";
import { AUDIT, cpuTime, interleave } from "../measure.ts";

const PODS = 110;
/** One whole round between two readings of that many containers, at the default interval. */
const SCANS_OF_A_ROUND = 14;
const percent = (value) => `${value.toFixed(2)}%`;

/** Each has a veth, a sandbox process, and a server with two workers and three listeners. */
const START_PODS = `
import subprocess
for pod in range(${PODS}):
    ready, signal_ready = os.pipe()
    if os.fork() == 0:
        assert ctypes.CDLL(None).unshare(0x40000000) == 0
        subprocess.run(["ip", "-batch", "-"], check=True, text=True, input=f"""link set lo up
link add eth0 up type veth peer name veth{pod} netns 1
address add 10.245.0.{pod + 2}/24 dev eth0""")
        if os.fork() == 0:
            held = [socket.create_server(("::", 8080), family=socket.AF_INET6), listen(9090), bind_udp(5353)]
            os.write(signal_ready, b"x")
            os.fork() and os.fork()
        signal.pause()
    os.read(ready, 1)
done()
wait()`;

const SS_IN_EACH = `for pid in "$@"; do nsenter --target=$pid --net ss -lntup; done`;

/** The share of one core that an agent with its default flags takes, once it has settled. */
async function idleShare(node, scans) {
  const agent = await startAgent(node, { interval: "10s" });
  await agent.waitForScans(1);
  const [started, before] = [performance.now(), agent.cpuTime()];
  await sleep(scans * 10_000);
  const share = (100 * (agent.cpuTime() - before)) / (performance.now() - started);
  assert.match(await agent.scrape(), /^portscope_sweep_interval_seconds\{protocol="tcp"\} 0.5$/m);
  await agent.stop();
  return share;
}

const listen = (node) =>
  node.listen(Array.from({ length: 50 }, (_, n) => ({ protocol: "tcp", address: "::", port: 2000 + n })));

async function measureIdle({ node }) {
  await listen(node);
  return { "An idle agent's share of a core": againstTarget(await idleShare(node, 3), 0.5, percent) };
}

async function measureContainers({ node }) {
  await listen(node);
  await startActor(node, START_PODS)();
  const { report } = await node.audit();
  assert.equal(
    report.containers.flatMap(({ listeners }) => listeners.filter(({ owner }) => owner.pid)).length,
    3 * PODS,
  );
  const pids = report.containers.map(({ owner }) => `${owner.pid}`);
  const { audit, ss } = await interleave(1, {
    audit: () => cpuTime(node, AUDIT),
    ss: () => cpuTime(node, ["bash", "-c", SS_IN_EACH, "ss", ...pids]),
  });
  return {
    "`--audit`, over `ss -lntup` in each": overBaseline(audit, ss, 1),
    "An idle agent's share of a core": againstTarget(await idleShare(node, SCANS_OF_A_ROUND), 1, percent),
  };
}

export const ROWS = {
  idle: { load: "50 listeners, and an agent with its default flags", measure: measureIdle, fullOnly: true },
  containers: {
    load: `The same, and ${PODS} pods of 4 processes and 3 listeners`,
    measure: measureContainers,
    fullOnly: true,
  },
};
