import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { kubernetesFactsSchema } from "../../../collectors/kubernetes/facts.ts";
import { ingressOf, nodeOf, serviceOf } from "../../../collectors/kubernetes/objects.ts";
import { podOf } from "../../../collectors/kubernetes/pods.ts";
import { PROJECT } from "../../support/processes.ts";
import { asJson } from "../../support/values.ts";

const FIXTURES = `${PROJECT}test/fixtures`;
const read = (scene, file) => JSON.parse(readFileSync(`${FIXTURES}/scenes/${scene}/${file}`, "utf8"));
const pod = (metadata, spec = {}, status = {}) =>
  podOf({
    metadata: { namespace: "apps", uid: "uid-1", ...metadata },
    spec: { nodeName: "node-a", hostNetwork: true, containers: [{ name: "main" }], ...spec },
    status,
  });

describe("Services, Nodes and Ingresses", () => {
  it("gives valid facts for every captured Service and Node, from Kubernetes 1.17 on", () => {
    for (const scene of readdirSync(`${FIXTURES}/scenes`).filter((name) => name.startsWith("k"))) {
      const services = read(scene, "services.json").items.map(serviceOf);
      const facts = kubernetesFactsSchema.parse({ services, node: nodeOf(read(scene, "node.json")) });
      assert.equal(facts.node.internalAddresses[0], "10.77.0.10", scene);
      assert.equal(facts.node.podCidrs[0], "10.244.0.0/24", scene);
    }
  });

  it("keeps a load balancer's addresses and ports, and nothing else", () => {
    const lb = read("k134-iptables-default", "services.json").items.find(({ metadata }) => metadata.name === "lb");
    lb.metadata.annotations = { "portscope/scope": "private", secret: "hunter2" };
    lb.status.loadBalancer.ingress = [
      { ip: "2001:DB8:0::1" },
      { ip: "192.0.2.1", ipMode: "Proxy" },
      { hostname: "lb.test" },
    ];
    assert.deepEqual(serviceOf(lb), {
      namespace: "default",
      name: "lb",
      clusterAddresses: ["10.96.151.21", "fd00:96::1397"],
      externalAddresses: ["2001:db8::1"],
      ports: [{ name: "p", protocol: "tcp", port: 8444, nodePort: 30084 }],
      localOnly: true,
      healthCheckNodePort: 30085,
      scopeAnnotation: "private",
    });
  });

  it("drops headless and ExternalName Services", () => {
    assert.equal(serviceOf({ spec: { clusterIP: "None", clusterIPs: ["None"] } }), undefined);
    assert.equal(serviceOf({ spec: { type: "ExternalName" } }), undefined);
  });

  it("keeps under 300 bytes for each of 2,000 Services", () => {
    const { items } = JSON.parse(gunzipSync(readFileSync(`${FIXTURES}/rulesets/services.json.gz`)).toString());
    assert.ok(items.length >= 2000);
    assert.ok(JSON.stringify(items.map(serviceOf)).length < 300 * items.length);
  });

  it("reads an Ingress's class, rules and backends", () => {
    const annotations = {
      "nginx.ingress.kubernetes.io/ssl-passthrough": "True",
      "kubernetes.io/ingress.class": "edge",
    };
    const paths = [
      { backend: { service: { name: "api", port: { name: "https" } } } },
      { path: "/files", backend: { resource: { kind: "Bucket" } } },
    ];
    const spec = {
      defaultBackend: { service: { name: "rest", port: { number: 80 } } },
      rules: [{ host: "api.test" }, { http: { paths } }],
    };
    assert.deepEqual(asJson(ingressOf({ metadata: { namespace: "apps", name: "api", annotations }, spec })), {
      namespace: "apps",
      name: "api",
      className: "edge",
      sslPassthrough: true,
      rules: [{ host: "api.test", paths: [] }, { paths: ["/", "/files"] }],
      backends: [
        { service: "rest", port: 80 },
        { service: "api", port: "https" },
      ],
    });
  });
});

describe("pods", () => {
  for (const [kind, owner, labels, expected] of [
    ["ReplicaSet", "web-6d4b75cb6d", { "pod-template-hash": "6d4b75cb6d" }, "Deployment web"],
    ["ReplicaSet", "web-v2", {}, "ReplicaSet web-v2"],
    ["DaemonSet", "node-exporter", {}, "DaemonSet node-exporter"],
    ["StatefulSet", "db", {}, "StatefulSet db"],
    ["Job", "backup-29461320", {}, "CronJob backup"],
    ["Job", "migrate-2", {}, "Job migrate-2"],
  ]) {
    it(`names the workload of ${kind} ${owner}: ${expected}`, () => {
      const found = pod({ name: "any", labels, ownerReferences: [{ kind, name: owner, controller: true }] });
      assert.equal(`${found.workloadKind} ${found.workload}`, expected);
    });
  }

  it("knows a static pod by its config hash, and names it without the node", () => {
    const found = pod({
      name: "etcd-node-a",
      annotations: { "kubernetes.io/config.mirror": "abc", "kubernetes.io/config.hash": "abc" },
      ownerReferences: [{ kind: "Node", name: "node-a", controller: true }],
    });
    assert.deepEqual([found.uid, found.workload], ["abc", "etcd"]);
  });

  it("keeps only pods that bear on the node's ports", () => {
    const ports = [{ containerPort: 1 }, { hostPort: 53, protocol: "UDP", hostIP: "0.0.0.0" }];
    assert.equal(pod({ name: "plain" }, { hostNetwork: false }), undefined);
    assert.equal(pod({ name: "done" }, {}, { phase: "Succeeded" }), undefined);
    assert.deepEqual(pod({ name: "host" }, { containers: [{ ports }] }).hostPorts, []);
    assert.deepEqual(asJson(pod({ name: "dns" }, { hostNetwork: false, containers: [{ ports }] }).hostPorts), [
      { protocol: "udp", port: 53 },
    ]);
  });

  it("takes a controller's settings from its arguments, and keeps no argument or variable", () => {
    const container = {
      args: [
        ...["/nginx-ingress-controller", "--enable-ssl-passthrough", "--ingress-class", "edge"],
        ...["--ssl-passthrough-proxy-port=444", "--watch-namespace=$(POD_NAMESPACE)", "--maxmind-license-key=hunter2"],
      ],
      env: [
        { name: "PASSWORD", value: "hunter2" },
        { name: "POD_NAMESPACE", valueFrom: { fieldRef: { fieldPath: "metadata.namespace" } } },
      ],
    };
    const found = pod({ name: "controller" }, { hostNetwork: false, containers: [container] });
    assert.deepEqual(found.ingressNginx, {
      sslPassthrough: true,
      sslProxyPort: 444,
      className: "edge",
      servesClassless: false,
      watchedNamespace: "apps",
    });
    assert.doesNotMatch(JSON.stringify(found), /hunter2/);
  });

  it("takes no other program for a controller, whatever its arguments", () => {
    const args = ["--service=edge/nginx-ingress-controller", "nginx-ingress-controller", "x".repeat(1_500_000)];
    assert.equal(pod({ name: "dns" }, { containers: [{ args }] }).ingressNginx, undefined);
  });

  it("sees a controller behind a shell, and a flag that is set to false", () => {
    const command = ["sh", "-c", "exec /nginx-ingress-controller --enable-ssl-passthrough=false"];
    assert.equal(pod({ name: "controller" }, { containers: [{ command }] }).ingressNginx.sslPassthrough, false);
  });
});
