import { join } from "node:path";
import { scratch } from "../../support/scratch.ts";
import { PYTHON } from "./host.ts";
import { TOOLS } from "./tools.ts";

/** Turns Debian's ufw on in a host, from a copy laid out as its package would install it. */
export async function enableUfw(host) {
  const root = scratch();
  const folders = `--rootdir=${root} --datadir=${root}`;
  const command = `ufw() { PYTHONPATH=${root}/usr/lib/python3/dist-packages ${PYTHON} -B ${root}/usr/sbin/ufw ${folders} "$@"; }`;
  const ufw = {
    afterInit: join(root, "etc/ufw/after.init"),
    /** Runs a script in which `ufw` is this copy. */
    sh: (script) => host.sh(`${command}\n${script}`),
    /** Loses every rule, and starts ufw as its unit does. */
    reboot: () => host.sh(`nft flush ruleset; ${root}/lib/ufw/ufw-init ${folders.replaceAll("=", " ")} start`),
  };
  await ufw.sh(`
    cd ${root}
    cp -a ${join(TOOLS, "ufw")}/. .
    [ -e lib ] || ln -s usr/lib lib
    install -m 640 usr/share/ufw/{ufw.conf,*.init,iptables/*.rules} etc/ufw
    sed -i 's/^IPT_SYSCTL=.*/IPT_SYSCTL=/' etc/default/ufw
    ufw logging off
    ufw --force enable`);
  return ufw;
}
