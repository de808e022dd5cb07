import assert from "node:assert/strict";
import { itWorksOnTheBareHost } from "./suites/bare-host.ts";
import { itRunsTheDaemonSet } from "./suites/daemonset.ts";
import { itAgreesWithPacketsUnderIpvs } from "./suites/ipvs.ts";
import { itReportsSelinux } from "./suites/labels.ts";
import { itNamesOwners, startWorkloads } from "./suites/owners.ts";
import { useNode } from "./support/node.ts";

describe("A whole node with SELinux enforcing", () => {
  const node = useNode("selinux");

  describe("the DaemonSet", () => itRunsTheDaemonSet(node, { selinux: "enforcing" }));

  describe("with workloads", () => {
    before(() => startWorkloads(node));

    describe("owners", () => itNamesOwners(node));
    describe("every verdict agrees with real packets under IPVS", () => itAgreesWithPacketsUnderIpvs(node));
    describe("SELinux", () => itReportsSelinux(node));

    it("has had no AVC denial from any scan, the first one included", async () => {
      assert.equal(await node.guest.sh("getenforce"), "Enforcing\n");
      const ofPods = (await node.denials()).filter((line) => /scontext=\S+:(spc_t|container_t|iptables_t):/.test(line));
      assert.deepEqual(ofPods, []);
    });

    describe("outside any container", () => itWorksOnTheBareHost(node));
  });
});
