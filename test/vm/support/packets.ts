import assert from "node:assert/strict";
import { LINKS, patiently } from "./guest.ts";

const PROBE_SECONDS = 8;
const GUEST_ADDRESSES = Object.values(LINKS).flatMap((link) => link.guest);

const describe = ({ protocol, address, port, from }) => `${protocol}/${port} at ${address} from ${from}`;

/** The addresses that are tried through each interface: from the two neighbours, the guest itself and a pod. */
export const PATHS = {
  eth0: [...GUEST_ADDRESSES, "127.0.0.1"],
  eth1: GUEST_ADDRESSES,
  lo: ["127.0.0.1", "::1"],
  cni0: ["10.244.0.1", "fd00:244::1"],
};

function senders({ guest, neighbours }, podPid) {
  const probes = {
    eth0: neighbours.eth0.probe,
    eth1: neighbours.eth1.probe,
    lo: guest.probe,
    cni0: (targets, seconds) => guest.probe(targets, seconds, podPid),
  };
  return Object.entries(PATHS).map(([from, addresses]) => ({ from, addresses, probe: probes[from] }));
}

/** A path that the report leaves out is one that it calls blocked. */
function isSaidToAnswer(report, { protocol, address, port, from }) {
  const verdicts = report.ports
    .filter((entry) => entry.protocol === protocol && entry.port === port)
    .flatMap((entry) => [...entry.reach, ...entry.indirect])
    .filter((reach) => reach.address === address && reach.interface === from)
    .map((reach) => reach.verdict);
  // No rule of this node picks among sources.
  assert.deepEqual(
    verdicts.filter((verdict) => verdict !== "open" && verdict !== "blocked"),
    [],
    describe({ protocol, address, port, from }),
  );
  return verdicts.includes("open");
}

/**
 * Sends real packets to `ports` along every path, and gives the paths that answered. Those must be the very ones
 * that the report calls open. A slow answer is asked for again; an answer from a blocked path fails at once.
 */
export async function assertAgreesWithPackets(node, report, ports, podPid) {
  const groups = senders(node, podPid).map(({ from, addresses, probe }) => ({
    probe,
    targets: addresses.flatMap((address) => ports.map((port) => ({ ...port, address, from }))),
  }));
  const open = groups
    .flatMap(({ targets }) => targets.filter((target) => isSaidToAnswer(report, target)))
    .map(describe);
  const answered = new Set();
  const unexpected = () => [...answered].filter((path) => !open.includes(path));

  await patiently(async () => {
    const send = async ({ probe, targets }) => {
      const left = targets.filter((target) => !answered.has(describe(target)));
      const results = await probe(left, PROBE_SECONDS);
      for (const target of left.filter((_, index) => results[index])) answered.add(describe(target));
    };
    await Promise.all(groups.map(send));
    if (unexpected().length > 0) return;
    assert.deepEqual(
      open.filter((path) => !answered.has(path)),
      [],
      "called open, but silent",
    );
  }, 90);
  assert.deepEqual(unexpected(), [], "called blocked, but it answered");
  return answered;
}
