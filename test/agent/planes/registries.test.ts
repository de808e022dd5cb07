import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { audit } from "../../../agent/audit/audit.ts";
import { loadPolicy } from "../../../agent/audit/load-policy.ts";
import { PLANES } from "../../../agent/planes/index.ts";
import { nodePortsText } from "../../../agent/report/describe.ts";
import { reportSchema } from "../../../agent/report/schema.ts";
import { setting } from "../../../agent/rules/fixes/steps.ts";
import { PROXIES } from "../../../agent/rules/proxies/index.ts";
import { narrowed } from "../../../agent/walk/flow.ts";
import { translated } from "../../../agent/walk/plane-stages.ts";
import { DATA_PLANES, KUBE_PROXY } from "../../../collectors/data-planes/index.ts";
import { createKubernetesCollector } from "../../../collectors/kubernetes/collector.ts";
import { contains, only, subtract } from "../../../lib/ip/ranges.ts";
import { ciliumFacts } from "../../support/cilium-scenes.ts";
import { PRIVATE, PUBLIC } from "../../support/judging.ts";
import { nodeFacts } from "../../support/node-facts.ts";
import { scratch } from "../../support/scratch.ts";
import { plan } from "../firewall/support.ts";

describe("the data planes' names", () => {
  const names = DATA_PLANES.map(({ name }) => name);
  const sources = ["agent", "collectors", "lib"]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((path) => `${folder}/${path}`))
    .filter((path) => path.endsWith(".ts"))
    .map((path) => ({ path, code: readFileSync(path, "utf8").replace(/^\s*(\/\/|\/?\*).*$/gm, "") }));
  const filesWith = (pattern, isAllowed) =>
    sources.filter(({ path, code }) => pattern.test(code) && !isAllowed(path)).map(({ path }) => path);

  const REGISTRIES =
    /^(collectors\/data-planes|agent\/planes|agent\/rules\/proxies)\/index\.ts$|^collectors\/(bpf|kubernetes)\/facts\.ts$/;
  /** Profiles, the names of links, and the annotations that ask for an address. */
  const DATA =
    /^agent\/policy\/profiles\/|^collectors\/network\/(container-links|zones)\.ts$|^agent\/manifests\/kinds\/service\.ts$/;

  for (const name of names) {
    it(`has ${name} only in its own modules, the registries and data`, () => {
      const own = new RegExp(`/${name}(/|\\.ts$)${name === "ovn" ? "|^collectors/openflow/" : ""}`);
      const isAllowed = (path) => [own, REGISTRIES, DATA].some((pattern) => pattern.test(path));
      assert.deepEqual(filesWith(new RegExp(name, "i"), isAllowed), []);
    });
  }

  it("says who serves Services in one place, and leaves kube-proxy's modes to kube-proxy", () => {
    const isInAgent = (path) => path.startsWith("agent/");
    assert.deepEqual(
      filesWith(/\.dataPlane\b/, (path) => !isInAgent(path)),
      ["agent/exposure/reachability.ts"],
    );
    const isOwn = (path) => !isInAgent(path) || /\/(kube-proxy|ipvs)(\/|\.ts$)/.test(path);
    assert.deepEqual(filesWith(/mode [!=]== "(iptables|nftables|ipvs)"/i, isOwn), []);
  });

  it("has advice for each", () => {
    assert.deepEqual(PROXIES.map(({ name }) => name).sort(), [KUBE_PROXY, ...names].sort());
  });
});

describe("the advice on a node whose data plane was read", () => {
  it("is that plane's, although the kubernetes collector did not name it", async () => {
    const facts = { ...ciliumFacts("c119-default"), kubernetes: undefined };
    const { findings } = audit(facts, await loadPolicy({ nodePortScope: ["private"] }));
    const { fix } = findings.find(({ rule }) => rule === "nodeport-out-of-scope");
    assert.match(fix, /nodePort: \{ addresses:/);
    assert.doesNotMatch(fix, /nodePortAddresses/);
  });
});

describe("a data plane that is added by a line in each registry", () => {
  const [TCP, PORT] = [6n, 30500n];
  const FORWARD = { plane: "Toy" };
  let isReadable = true;

  const source = { name: "toy", title: "Toy", program: "toyd", seemsToServe: (hasInterface) => hasInterface("toy0") };
  function stage(flow, { family, protocol }, exits) {
    if (family !== 4 || protocol !== TCP || !contains(flow.port, PORT)) return [flow];
    exits.send(translated(narrowed(flow, "port", only(PORT)), FORWARD, 0x0af40005n, 80n), "eth1");
    return [narrowed(flow, "port", subtract(flow.port, only(PORT)))].filter(({ port }) => port.length > 0);
  }
  const plane = {
    serves: "toy",
    stages: { ingress: (device) => (device.startsWith("eth") ? stage : undefined), size: 1 },
    nodePorts: [{ family: 4, protocol: "tcp", port: Number(PORT), owner: {} }],
    claimForward: () => ({ kind: "nodeport", owner: {} }),
    scope: (family, addresses) => (family === 4 ? { isWildcard: false, addresses } : undefined),
  };
  const advice = {
    name: "toy",
    firewallCloses: "none",
    setting: { from: "toy", title: "Toy's addresses", always: [], read: () => [`${PRIVATE}/32`] },
    narrow: (scope) => [setting("Tell Toy:", [`toyctl limit ${scope}`])],
    drift: () => ({ message: "Toy lags.", wouldClose: () => false, restart: setting("Restart Toy.") }),
  };
  const lines = [
    [DATA_PLANES, source],
    [PLANES, () => (isReadable ? plane : undefined)],
    [PROXIES, advice],
  ];

  let facts = null;
  beforeEach(async () => {
    for (const [registry, line] of lines) registry.push(line);
    const root = scratch({ "sys/class/net/toy0/type": "" });
    const paths = { procfs: `${root}/proc`, sysfs: `${root}/sys`, rootfs: root };
    const { facts: kubernetes } = await createKubernetesCollector({ paths, disabled: [] }).read({});
    const ports = [{ protocol: "tcp", port: 80, nodePort: Number(PORT) }];
    const web = { namespace: "shop", name: "web", clusterAddresses: ["10.96.0.5"], externalAddresses: [], ports };
    facts = nodeFacts({ kubernetes: { ...kubernetes, services: [web] } });
  });
  afterEach(() => {
    for (const [registry] of lines) registry.pop();
    isReadable = true;
  });

  it("is walked, and its own setting, fixes and drift are in the report", async () => {
    const report = audit(facts, await loadPolicy({}));
    const [{ evidence, reach }] = report.ports;
    assert.deepEqual([evidence, reach.find(({ address }) => address === PUBLIC).verdict], ["observed", "open"]);
    assert.match(nodePortsText(report.nodePorts), /\(toy mode\).*from Toy's settings/);
    const [beyond, drift] = report.findings;
    assert.match(beyond.message, /shop\/web.*outside the scope that Toy's addresses gives/);
    assert.match(beyond.fix, /toyctl limit 10\.77\.0\.10/);
    assert.deepEqual([drift.message, drift.fix], ["Toy lags.", "Restart Toy."]);
    assert.doesNotMatch(report.findings.map(({ message, fix }) => message + fix).join(), /kube-proxy|iptables|nft /);
    assert.equal(reportSchema.parse(JSON.parse(JSON.stringify(report))).nodePorts.expectedFrom, "toy");
  });

  it("has its NodePort listed as one that the generated firewall cannot close", async () => {
    const { remains } = await plan(facts, { nodePorts: { scope: ["private"] } });
    assert.match(JSON.stringify(remains), /30500.*Toy forwards it before netfilter sees it/);
  });

  it("has its ports inferred, and the audit incomplete, where it is seen and not read", async () => {
    isReadable = false;
    const { complete, ports, findings } = audit(facts, await loadPolicy({}));
    assert.deepEqual([complete, ports.map(({ evidence }) => evidence)], [false, ["inferred"]]);
    assert.equal(ports[0].reach[0].reason, "Toy forwards where no rule shows it.");
    assert.match(findings[0].fix, /toyctl limit/);
  });
});
