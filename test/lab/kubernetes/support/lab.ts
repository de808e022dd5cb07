import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { eventually } from "../../../support/eventually.ts";
import { PORTSCOPE, PROJECT } from "../../../support/processes.ts";
import { scratch } from "../../../support/scratch.ts";
import { NODE_NAME, startCluster } from "../../support/cluster.ts";
import { createTestbed, LINKS } from "../../support/testbed.ts";

export const API_ADDRESS = LINKS.peer.node[0];
export const ACCOUNT = ["portscope", "portscope"];

export const findingsOf = (report, rule) => report.findings.filter((finding) => finding.rule === rule);
export const collectorOf = (report) => report.collectors.find(({ name }) => name === "kubernetes");
export const portOf = (report, number) => report.ports.find(({ port }) => port === number);

/** A node with a control plane, kube-proxy and the project's manifest. portscope runs with a pod's credentials. */
export async function startLab() {
  const testbed = await createTestbed();
  const { node } = testbed;
  const cluster = await startCluster(node, { address: API_ADDRESS });
  await cluster.kubectl(["apply", `--filename=${PROJECT}daemonset.yaml`]);
  await cluster.addService({ name: "web", nodePort: 30080 });
  const kubeProxy = await cluster.startKubeProxy();
  const podEnvironment = {
    ...(await cluster.mountToken(await cluster.token(...ACCOUNT))),
    PORTSCOPE_NODE_NAME: NODE_NAME,
    ...Object.fromEntries(["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"].map((name) => [name, ""])),
  };
  const portscope = (args, env = {}) => node.run([PORTSCOPE, ...args], { env: { ...podEnvironment, ...env } });

  return {
    ...testbed,
    cluster,
    kubeProxy,
    portscope,

    async audit(flags = [], env = {}) {
      const result = await portscope(["--audit", "--output=json", ...flags], env);
      assert.ok(result.stdout.startsWith("{"), result.stderr);
      return { ...result, report: JSON.parse(result.stdout) };
    },

    /** `until(check)` gives the first report of this agent for which `check` does not throw. */
    startAgent(flags = [], env = {}) {
      const file = `${scratch()}/report.json`;
      const args = ["--interval=200ms", "--web.listen-address=", "--output=json", `--output-file=${file}`, ...flags];
      const running = node.start([PORTSCOPE, ...args], { env: { ...podEnvironment, ...env } });
      const until = (check) =>
        eventually(() => {
          assert.ok(existsSync(file), running.stderr);
          const report = JSON.parse(readFileSync(file, "utf8"));
          check(report);
          return report;
        }, 120);
      return Object.assign(running, { until });
    },

    /** No kubelet runs here, so a pod is only an object. */
    async addPod(namespace, name, spec, metadata = {}) {
      const account = { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace, name: "default" } };
      await cluster.apply(account, {
        apiVersion: "v1",
        kind: "Pod",
        metadata: { namespace, name, ...metadata },
        spec: { nodeName: NODE_NAME, terminationGracePeriodSeconds: 0, ...spec },
      });
    },
  };
}
