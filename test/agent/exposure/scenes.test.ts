import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { expose } from "../../../agent/exposure/expose.ts";
import { indirectProbes, wrongClaims } from "../../support/claims.ts";
import { fromOutside } from "../../support/node-facts.ts";
import { readScene, SCENES, sceneFacts, scenePath } from "../../support/scenes.ts";

const exposed = (scene) => expose(sceneFacts(scene));
const entries = (scene, number) => exposed(scene).ports.filter(({ port }) => port === number);
const outline = ({ kind, wildcard, binds, owner }) => ({
  kind,
  wildcard,
  binds,
  owner: owner.service ?? owner.process,
});

describe("recorded nodes", () => {
  for (const scene of SCENES) {
    it(`${scene}: every verdict is what a real probe found`, () => {
      const { truth } = readScene(scene);
      const answers = readFileSync(scenePath(scene, "indirect-answers.txt"), "utf8").split("\n");
      const indirect = indirectProbes(truth).map((probe) => ({
        ...probe,
        reachable: answers.includes(`${probe.protocol} ${probe.address} ${probe.port} ${probe.from}`),
      }));
      assert.deepEqual(wrongClaims(exposed(scene).ports, [...truth, ...indirect]), []);
    });
  }

  for (const scene of ["k134-iptables-default", "k134-iptables-legacy", "k134-nftables-all"]) {
    it(`${scene}: names each Service from the rules alone`, () => {
      const forwards = exposed(scene).ports.filter(({ kind }) => kind !== "socket");
      assert.deepEqual(
        forwards.map(
          ({ protocol, port, kind, owner, wildcard }) =>
            `${protocol}/${port} ${kind} ${owner.namespace}/${owner.service} ${wildcard}`,
        ),
        [
          "tcp/8443 service default/external-ip false",
          "tcp/8444 service default/lb false",
          "tcp/30080 nodeport default/web true",
          "tcp/30081 nodeport default/empty true",
          "tcp/30082 nodeport default/local-here true",
          "tcp/30083 nodeport default/local-elsewhere true",
          "tcp/30084 nodeport default/lb true",
          "udp/30053 nodeport default/dns true",
        ],
      );
      assert.deepEqual(fromOutside(entries(scene, 8444)[0]), { verdict: "restricted", sources: ["10.77.0.0/24"] });
      // Only pods reach a Service that has no endpoint here, and they are no outside source.
      assert.deepEqual(fromOutside(entries(scene, 30083)[0]), { verdict: "blocked" });
    });
  }

  it("reads kube-proxy's mode and scope from the kernel", () => {
    const scope = (scene) => {
      const { mode, wildcardFamilies, addresses } = exposed(scene).proxy.scope;
      return [mode, wildcardFamilies, addresses.filter((address) => !address.includes(":"))];
    };
    assert.deepEqual(scope("k134-iptables-loopback"), ["iptables", [6], ["127.0.0.1"]]);
    assert.deepEqual(scope("k134-iptables-no-localhost"), [
      "iptables",
      [4, 6],
      ["10.77.0.10", "10.244.0.1", "198.51.100.10"],
    ]);
    assert.deepEqual(scope("k134-nftables-default"), ["nftables", [], ["10.77.0.10"]]);
    assert.deepEqual(scope("k134-nftables-loopback"), ["nftables", [6], []]);
    assert.equal(exposed("host-ufw").proxy.scope, undefined);
  });

  it("makes one entry of a forward and the socket that holds its port", () => {
    const held = { wildcard: true, binds: ["0.0.0.0", "::"] };
    assert.deepEqual(entries("k123-iptables-default", 30080).map(outline), [
      { ...held, kind: "nodeport", owner: "web" },
    ]);
    assert.deepEqual(entries("host-docker-ufw", 8080).map(outline), [{ ...held, kind: "docker", owner: undefined }]);
  });

  it("keeps a process apart from the NodePort that takes its port", () => {
    const [socket, nodePort] = entries("k134-iptables-host-process", 30080);
    assert.deepEqual([socket.owner.process, socket.exposure, nodePort.kind], ["squatter", "none", "nodeport"]);
    assert.deepEqual(socket.insight.takenOver, ["127.0.0.1", "198.51.100.10", "10.77.0.10", "10.244.0.1"]);
  });

  it("tells hostPorts and other forwards, and which are wildcards", () => {
    const kinds = (scene, ports) =>
      ports.map((port) =>
        entries(scene, port)
          .map(({ kind, wildcard }) => `${kind} ${wildcard}`)
          .join(),
      );
    assert.deepEqual(kinds("host-cni-portmap", [8080, 8081, 8082]), [
      "hostport true",
      "hostport false",
      "hostport false",
    ]);
    assert.deepEqual(kinds("host-firewalld", [8080]), ["forward true"]);
  });

  it("knows which forwards pass the host's firewall by", () => {
    const bypassed = (scene, port) => entries(scene, port)[0].insight.pastFirewall;
    assert.deepEqual(bypassed("host-docker-ufw", 8080), ["198.51.100.10", "10.77.0.10"]);
    assert.ok(bypassed("k134-iptables-input-drop", 30080).includes("198.51.100.10"));
    assert.ok(bypassed("k134-iptables-input-drop", 8444).includes("198.51.100.10"));
    // kube-proxy's own drop in INPUT is no firewall of the host's.
    assert.deepEqual(bypassed("k134-iptables-default", 8444), []);
  });

  it("does not let a reverse-path check narrow a verdict", () => {
    const [postgres] = entries("host-firewalld", 5432);
    assert.equal(postgres.reach.find(({ address }) => address === "fd00:77::10").verdict, "open");
  });

  it("names the firewall that a fix should be written for", () => {
    const scenes = [
      "host-ufw",
      "host-firewalld",
      "k134-iptables-legacy",
      "k134-nftables-all",
      "host-cni-portmap",
      "host-no-firewall",
    ];
    assert.deepEqual(
      scenes.map((scene) => exposed(scene).firewall),
      ["ufw", "firewalld", "iptables-legacy", "nftables", "iptables", "none"],
    );
  });
});
