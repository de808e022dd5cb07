import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { TOOLS } from "./tools.ts";

const RELEASES = {
  /** iptables 1.8.7, nft 0.9.8 and ipset 7.10 */
  old: "debian-11",
  /** iptables 1.8.11, nft 1.1.3 and ipset 7.22 */
  new: "debian-13",
};
const IPTABLES = ["iptables-nft", "ip6tables-nft"].flatMap((name) => [name, `${name}-save`, `${name}-restore`]);

/** A folder with the rule tools of another Debian release, each of which runs with that release's libraries. */
export function ruleTools(age, names = [...IPTABLES, "nft", "ipset"]) {
  const root = join(TOOLS, RELEASES[age]);
  if (!existsSync(root)) throw new Error(`${root} is missing: run test/lab/install.sh`);
  const script = (name) => `#!/bin/sh
for folder in ${root}/usr/lib/*-linux-* ${root}/lib/*-linux-*; do
  libraries=$libraries$folder:
  for file in $folder/ld-linux*; do [ -e $file ] && loader=$file; done
  [ -d $folder/xtables ] && export XTABLES_LIBDIR=$folder/xtables
done
for file in ${root}/usr/sbin/${name} ${root}/sbin/${name}; do
  [ -e $file ] && exec $loader --library-path $libraries $file "$@"
done
exit 127
`;
  const folder = scratch(Object.fromEntries(names.map((name) => [name, script(name)])));
  for (const name of names) chmodSync(join(folder, name), 0o755);
  return folder;
}

/** An environment in which that folder's programs come first. */
export const preferring = (folder) => ({ env: { ...process.env, PATH: `${folder}:${process.env.PATH}` } });

/** An audit in which nft and ipset only fail. It must not so much as try them. */
export async function auditWithoutNft(node, ...flags) {
  const script = '#!/bin/sh\ntouch "$0.ran"; exit 1\n';
  const folder = scratch({ nft: script, ipset: script });
  for (const name of readdirSync(folder)) chmodSync(join(folder, name), 0o755);
  const { stdout } = await node.run([PORTSCOPE, "--audit", "--output=json", ...flags], preferring(folder));
  assert.deepEqual(readdirSync(folder).sort(), ["ipset", "nft"]);
  return { report: JSON.parse(stdout) };
}
