import assert from "node:assert/strict";
import { slowMountsIn } from "../../../collectors/node/mounts.ts";

const mountinfo = (...mounts) =>
  mounts.map(([point, type, options = "rw"]) => `30 1 0:40 / ${point} rw shared:1 - ${type} src ${options}\n`).join("");

describe("the mounts that may not answer", () => {
  it("are all that are not of a known local type", () => {
    const text = mountinfo(
      ["/", "xfs"],
      ["/run", "tmpfs"],
      ["/my\\040share", "nfs4"],
      ["/a", "fuse.sshfs"],
      ["/b", "newfs"],
    );
    assert.deepEqual([...slowMountsIn(text)], ["/my share", "/a", "/b"]);
  });

  it("are unknown for a process whose root is no mount point", () => {
    assert.equal(slowMountsIn(mountinfo(["/run", "tmpfs"])), undefined);
  });

  it("include an overlay unless all its layers are known to be local", () => {
    const isSlow = (layers, ofNode) =>
      slowMountsIn(mountinfo(["/", "overlay", `rw,lowerdir=${layers},upperdir=/up`]), () => ofNode).has("/");
    const ofNode = new Set(["/lazy/1"]);
    assert.deepEqual(
      ["/disk/1:/lazy/10", "/disk/1:/lazy/1", "/lazy/1/fs", "7/fs"].map((layers) => isSlow(layers, ofNode)),
      [false, true, true, true],
    );
    assert.equal(isSlow("/disk/1", undefined), true);
  });
});
