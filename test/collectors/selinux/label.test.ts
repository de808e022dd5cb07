import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { parseLabel } from "../../../collectors/selinux/label.ts";
import { PROJECT } from "../../support/processes.ts";

const captured = (name) => parseLabel(readFileSync(`${PROJECT}test/fixtures/captures/${name}.attr.current`, "utf8"));

describe("a process's security label", () => {
  it("loses the NUL, and keeps the colons of the level", () => {
    assert.deepEqual(captured("selinux/container"), {
      selinuxContext: "system_u:system_r:container_t:s0:c213,c287",
      selinuxType: "container_t",
    });
    assert.equal(captured("selinux/shell").selinuxContext, "unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023");
  });

  it("needs no level", () => {
    assert.equal(parseLabel("system_u:system_r:sshd_t\0").selinuxType, "sshd_t");
  });

  it("is AppArmor's when AppArmor wrote it", () => {
    assert.deepEqual(captured("apparmor/chronyd"), { apparmor: "/usr/sbin/chronyd (enforce)" });
    assert.deepEqual(captured("apparmor/sshd"), { apparmor: "unconfined" });
  });

  it("is nothing for Smack, or before a policy is loaded", () => {
    for (const text of ["_", "System", "kernel\0", ""]) assert.deepEqual(parseLabel(text), {});
  });

  it("is never a context for an AppArmor profile, whatever its name", () => {
    const names = fc.oneof(fc.constant("system_u:system_r:sshd_t:s0"), fc.string({ unit: "binary", minLength: 1 }));
    const property = fc.property(names, (name) => !("selinuxType" in parseLabel(`${name} (enforce)\n`)));
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });

  it("holds only text that was there, for any input", () => {
    const texts = fc.string({ unit: fc.constantFrom("a", "_t", ":", ",", " (", ")", "\0", "\n"), size: "large" });
    const property = fc.property(texts, (text) => Object.values(parseLabel(text)).every((part) => text.includes(part)));
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});
