import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { filesOfRoot } from "../../../collectors/node/disk-files.ts";
import { filesWithin, unlessAbsent } from "../../../collectors/node/files.ts";
import { fakeNode } from "../fake-node.ts";

const NOBODY = 65534;

function withoutRoot(action) {
  if (process.geteuid() !== 0) return action();
  process.seteuid(NOBODY);
  try {
    return action();
  } finally {
    process.seteuid(0);
  }
}

describe("the host's files", () => {
  it("tell what is closed to us from what is not there", () => {
    const node = fakeNode();
    const root = filesWithin(node.paths.rootfs);
    for (const method of ["text", "record", "document", "link", "stat", "list", "version"]) {
      assert.equal(filesOfRoot(node.paths.rootfs)[method]("/etc/none").problem, "absent", method);
      chmodSync(node.path("root/etc"), 0);
      const found = withoutRoot(() => root[method]("/etc/none"));
      chmodSync(node.path("root/etc"), 0o755);
      assert.equal(found.problem, "denied", method);
      assert.throws(() => unlessAbsent(found), /EACCES/);
    }
  });

  it("follow no link out of the host's root, or round a loop", () => {
    const node = fakeNode();
    const root = filesOfRoot(node.paths.rootfs);
    node.link("root/up", "../../../../etc");
    node.link("root/absolute", "/etc");
    node.link("root/loop", "/loop");
    assert.match(root.document("/up/passwd").value, /^root:.*\npostgres:.*\n$/);
    assert.deepEqual(root.list("/absolute").value, ["passwd"]);
    assert.equal(root.link("/absolute").value, "/etc");
    assert.equal(root.document("/loop/passwd").problem, "failed");
  });

  it("refuse a pipe, and a file over the limit", () => {
    const node = fakeNode();
    const root = filesOfRoot(node.paths.rootfs);
    execFileSync("mkfifo", [node.path("root/pipe")]);
    node.write("root/large", "x".repeat(2 ** 20 + 1));
    for (const name of ["pipe", "large"]) assert.throws(() => unlessAbsent(root.document(name, 1)), /at most 1 MiB/);
  });
});
