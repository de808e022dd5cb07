import assert from "node:assert/strict";
import { calicoFolder, withCalicoApi } from "../../support/calico-scenes.ts";
import { scoreCaptured } from "../../support/captured-probes.ts";
import { claimFor } from "../../support/claims.ts";
import { reportOn } from "../../support/cluster-facts.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { auditAsPod, bpfStateOf } from "../support/bpf.ts";
import { POLICY_FOLDER, rebuildCalicoNode } from "./calico-node.ts";

const claimOf = ({ ports }, port) =>
  claimFor(ports, { protocol: "tcp", address: "198.51.100.10", port, from: "outside" });
const reasonsOf = ({ ports }) =>
  [...new Set(ports.flatMap(({ reach }) => reach.flatMap(({ reason }) => reason ?? [])))].join();

describe("Calico's maps, in a real BPF file system", () => {
  let node;
  afterEach(() => node.close());
  const auditWithApi = async () =>
    reportOn(withCalicoApi(JSON.parse((await node.run([PORTSCOPE, "snapshot"])).stdout)));

  // Between them: each version, tcx, classic tc and XDP, sets, and one family alone.
  for (const name of [
    "c329-hep-prednat",
    "c332-hep-prednat-sets",
    "c332-hep-untracked",
    "c332-ipv4-only",
    "c333-hep-tiers",
  ]) {
    it(`${name}: calls every probe right`, async () => {
      node = await rebuildCalicoNode(name);
      const report = await auditWithApi();
      const { probes, wrong } = scoreCaptured(calicoFolder(name), report.ports);
      assert.deepEqual([report.complete, probes.length, wrong], [true, 362, []], JSON.stringify(report.collectors));
    });
  }

  it("reads maps and policy with the manifest's capabilities, and without BPF names the remedy", async () => {
    node = await rebuildCalicoNode("c332-hep-prednat");
    const report = await auditAsPod(node, { hasBpf: true });
    assert.deepEqual([bpfStateOf(report).status, claimOf(report, 30080), claimOf(report, 30082)], ["ok", false, true]);
    const blind = await auditAsPod(node, { hasBpf: false });
    assert.deepEqual([blind.complete, bpfStateOf(blind).status], [false, "partial"]);
    assert.match(bpfStateOf(blind).detail, /Calico's eBPF data plane runs here.*grant BPF/);
  });

  it("does not guess at a host policy whose file is cut short or missing, but knows the failsafe ports", async () => {
    node = await rebuildCalicoNode("c332-hep-prednat");
    for (const [damage, said] of [
      [
        `truncate -s 900 ${POLICY_FOLDER}/eth0_ingress_v4.json`,
        /eth0_ingress_v4.json is not understood \(it is cut short/,
      ],
      [`rm -r ${POLICY_FOLDER}`, /is missing; Felix writes it with bpfPolicyDebugEnabled: true/],
    ]) {
      await node.sh(damage);
      const report = await auditWithApi();
      const claims = [30080, 2222, 22, 30081].map((port) => claimOf(report, port));
      assert.deepEqual([report.complete, claims], [false, ["unknown", "unknown", true, false]]);
      assert.match(reasonsOf(report), said);
    }
  });

  it("does not guess at a pod's policy whose file is missing among others", async () => {
    node = await rebuildCalicoNode("c332-pod-policy");
    await node.sh(`rm ${POLICY_FOLDER}/cali*_v4.json`);
    const report = await auditWithApi();
    assert.deepEqual([report.complete, claimOf(report, 30080), claimOf(report, 30086)], [false, "unknown", true]);
  });

  for (const [change, named] of [
    [(map) => ({ ...map, valueSize: 24, entries: [] }), "cali_v4_nat_fe3 (type 11, 16-byte keys, 24-byte values)"],
    [
      (map) => ({ ...map, pin: map.pin.replace("fe3", "fe4") }),
      "cali_v4_nat_fe4 (type 11, 16-byte keys, 20-byte values)",
    ],
  ]) {
    it(`does not guess at ${named}`, async () => {
      node = await rebuildCalicoNode("c332-default", (map) => (map.pin.includes("v4_nat_fe") ? change(map) : map));
      const report = await auditWithApi();
      assert.deepEqual([report.complete, claimOf(report, 30080), claimOf(report, 2222)], [false, "unknown", "unknown"]);
      assert.ok(bpfStateOf(report).detail.includes(named), bpfStateOf(report).detail);
    });
  }
});
