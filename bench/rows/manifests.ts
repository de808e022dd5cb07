import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { daemonSet, documents, nodePortService, service } from "../../test/support/manifests.ts";
import { PORTSCOPE } from "../../test/support/processes.ts";
import { scratch } from "../../test/support/scratch.ts";
import { overBaseline } from "../format.ts";
import { cpuTime, interleave } from "../measure.ts";

const PARSE = `require("js-yaml").loadAll(require("node:fs").readFileSync(process.argv[1], "utf8"))`;

/** Of every ten objects, one has a NodePort and one a hostPort, and each of those is a finding. */
function objectOf(index) {
  const name = `app-${index}`;
  const labels = Object.fromEntries(
    ["name", "instance", "part-of", "version"].map((key) => [`app.kubernetes.io/${key}`, name]),
  );
  const env = ["MODE", "LEVEL", "REGION"].map((key) => ({ name: key, value: name }));
  const workload = (port) => {
    const resources = { limits: { cpu: "100m", memory: "128Mi" } };
    const ports = [{ name: "http", containerPort: 8080, ...port }];
    return daemonSet(name, [], { containers: [{ name, image: name, args: ["--serve"], env, ports, resources }] });
  };
  const kind = index % 10;
  if (kind === 0) return nodePortService(name, 30000 + index / 10, {}, { labels });
  if (kind === 1) return workload({ hostPort: 10000 + index });
  if (kind < 5) return workload({});
  if (kind < 8) return service(name, { selector: labels, ports: [{ port: 80, targetPort: "http" }] }, { labels });
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name, labels },
    data: { "app.conf": "key = value\n".repeat(20) },
  };
}

async function measureManifests({ node }, sized) {
  const count = sized(10_000);
  const texts = Array.from({ length: count }, (_, index) => documents([objectOf(index)]));
  const file = `${scratch({ "all.yaml": texts.join("") })}/all.yaml`;
  const folder = scratch(Object.fromEntries(texts.map((text, index) => [`${index}.yaml`, text])));
  const result = `${scratch()}/result.json`;
  const check = (path) => [
    PORTSCOPE,
    "check-manifests",
    "--nodeport-scope=loopback",
    "--fail-on=never",
    "--output=json",
    `--output-file=${result}`,
    path,
  ];
  const { one, many, parse } = await interleave(1, {
    one: () => cpuTime(node, check(file)),
    many: () => cpuTime(node, check(folder)),
    parse: () => cpuTime(node, [process.execPath, "--input-type=commonjs", "-e", PARSE, file]),
  });
  const { objects, findings } = JSON.parse(readFileSync(result, "utf8"));
  assert.deepEqual([objects, findings.length], [count, count / 5]);
  return {
    "`check-manifests` on one file, over parsing it": overBaseline(one, parse),
    "On a file each": overBaseline(many, parse),
  };
}

export const ROWS = { manifests: { load: "10,000 manifests", measure: measureManifests } };
