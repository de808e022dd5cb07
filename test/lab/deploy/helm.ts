import { join } from "node:path";
import { PROJECT, run } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { parseAll } from "../../support/yaml.ts";
import { tool } from "../support/tools.ts";

export const CHART = join(PROJECT, "deploy/helm/portscope");
export const MANIFEST = join(PROJECT, "daemonset.yaml");

/** Runs Helm with a home of its own, on `host` if it needs an API server. */
export function helm(args, { host = { run }, input = "" } = {}) {
  const home = scratch();
  const env = { HELM_CACHE_HOME: home, HELM_CONFIG_HOME: home, HELM_DATA_HOME: home, KUBECACHEDIR: home };
  const argv = [tool("kubernetes-1.34", "helm"), ...args];
  return host.run(argv, { input, env: { ...env, HELM_NAMESPACE: "default" } });
}

/** The chart's YAML for `values`. Throws Helm's message if it refuses them. */
export async function render(values = {}, { version = "1.34", chart = CHART, flags = [] } = {}) {
  const args = ["template", "portscope", chart, `--kube-version=${version}.0`, "--values=-", ...flags];
  const { code, stdout, stderr } = await helm(args, { input: JSON.stringify(values) });
  if (code !== 0) throw new Error(stderr);
  return stdout;
}

export const renderObjects = async (values = {}, options = {}) => parseAll(await render(values, options));

export const findKind = (objects, kind) => objects.find((object) => object.kind === kind);
