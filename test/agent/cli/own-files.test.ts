// What the commands do to the user's files, through a real shell.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { PORTSCOPE, PROJECT, run } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";

const SNAPSHOT = readFileSync(`${PROJECT}test/fixtures/snapshot-v1.json`, "utf8");
const FILES = {
  "policy.yaml": "version: 1\ninclude: [team.yaml]\n",
  "team.yaml": "allow: [{ ports: 8080, reason: Shop, approver: web }]\n",
  "node.json": SNAPSHOT,
  "nodes/a.json": SNAPSHOT,
  "nodes/damaged.json": SNAPSHOT.slice(0, 100),
  "k8s/deep/a.yaml": "{ apiVersion: v1, kind: Namespace, metadata: { name: a } }\n",
  "ca.pem": "a CA\n",
};

function shell(script, cwd) {
  const prelude = 'umask 022; portscope() { timeout 30 "$0" "$@"; }';
  return run(["sh", "-c", `${prelude}; ${script}`, PORTSCOPE], { cwd, env: { SUDO_UID: "" } });
}

describe("an output that is also an input", () => {
  for (const script of [
    "portscope firewall --snapshot node.json --policy policy.yaml --output-file policy.yaml",
    "portscope --audit --snapshot node.json --output-file ./nodes/../node.json",
    "ln -s node.json link; portscope explain 22 --snapshot link --output-file node.json",
    "ln node.json twin; portscope diff nodes/a.json twin --output-file node.json",
    "PORTSCOPE_POLICY=policy.yaml PORTSCOPE_OUTPUT_FILE=team.yaml portscope --snapshot node.json",
    "portscope check-policy policy.yaml >> policy.yaml",
    "portscope check-policy policy.yaml --output-file /dev/fd/3 3>> team.yaml",
    "portscope fleet nodes --output-file nodes/damaged.json",
    "portscope learn nodes >> nodes/a.json",
    "portscope check-manifests k8s --output-file k8s/deep/a.yaml",
    "portscope check-manifests - --output-file k8s/deep/a.yaml < k8s/deep/a.yaml",
    "portscope snapshot --tls.ca-file ca.pem --output-file ca.pem",
    "portscope --web.listen-address= --policy policy.yaml --output-file team.yaml",
  ]) {
    it(`is refused: ${script}`, async () => {
      const folder = scratch(FILES);
      const { code, stderr } = await shell(script, folder);
      assert.match(stderr, /is the same file as .*, which this command reads/);
      assert.equal(code, 2);
      for (const [name, text] of Object.entries(FILES)) assert.equal(readFileSync(join(folder, name), "utf8"), text);
    });
  }

  it("says so when the shell has emptied it", async () => {
    const { code, stderr } = await shell("portscope learn nodes --policy team.yaml > team.yaml", scratch(FILES));
    assert.match(stderr, /The shell's > has emptied it/);
    assert.equal(code, 2);
  });

  it("is not a new file in a folder of inputs", async () => {
    const { code, stderr } = await shell("portscope check-manifests k8s --output json > k8s/out.json", scratch(FILES));
    assert.deepEqual([code, stderr], [0, ""]);
  });
});

describe("a policy that is there", () => {
  const LEARN = "portscope learn node.json --output-file";

  it("is replaced by learn only while it is an unreviewed draft", async () => {
    const folder = scratch(FILES);
    assert.equal((await shell(`${LEARN} draft.yaml && ${LEARN} draft.yaml`, folder)).code, 0);
    await shell("sed -i '0,/reason: Not yet approved/s//reason: Needed/' draft.yaml", folder);
    for (const name of ["draft.yaml", "policy.yaml"]) {
      const before = readFileSync(join(folder, name), "utf8");
      const { code, stderr } = await shell(`${LEARN} ${name}`, folder);
      assert.match(stderr, /is not an unreviewed draft/);
      assert.deepEqual([code, readFileSync(join(folder, name), "utf8")], [2, before]);
    }
  });

  it("is emptied by no command that the audit or the manual advises", async () => {
    const { stdout } = await shell("portscope --snapshot node.json", scratch(FILES));
    assert.match(stdout, /`portscope learn`/);
    const pages = ["README.md", ...readdirSync(`${PROJECT}docs`).map((name) => `docs/${name}`)];
    for (const text of [stdout, ...pages.map((page) => readFileSync(PROJECT + page, "utf8"))]) {
      assert.equal(/portscope learn[^`\n|]*>.*/.exec(text)?.[0], undefined);
    }
  });
});

describe("the mode of an output", () => {
  const AUDIT = "portscope --snapshot node.json --output-file out --output";
  for (const [script, mode] of [
    ["portscope snapshot --output-file out", 0o600],
    ["echo old > out; portscope snapshot --output-file out", 0o600],
    ["portscope snapshot > out", 0o600],
    ["portscope snapshot --output-file /dev/fd/3 3> out", 0o600],
    ["portscope explain 22 --snapshot node.json --output-file out", 0o600],
    ["portscope firewall --allow-lockout --snapshot node.json --output-file out", 0o600],
    [`${AUDIT} html`, 0o600],
    [`echo old > out; ${AUDIT} html`, 0o644],
    [`${AUDIT} prometheus`, 0o644],
    [`${AUDIT} json-compact`, 0o644],
  ]) {
    it(`is ${mode.toString(8)} after ${script}`, async () => {
      const folder = scratch(FILES);
      const { stderr } = await shell(script, folder);
      const written = statSync(join(folder, "out"));
      assert.ok(written.size > 10, stderr);
      assert.equal(written.mode & 0o777, mode);
    });
  }
});
