// Rebuilds a node that was captured under Calico. Its maps are real ones in a real BPF file system; its programs only
// stand where Felix's stood, so the judge is what the real ones did with the recorded probes.
import { existsSync } from "node:fs";
import { calicoFolder } from "../../support/calico-scenes.ts";
import { loadBpf } from "../support/bpf.ts";
import { addresses, fed, jsonIn, routing, rules, socketsByProgram, sysctls } from "../support/captured.ts";
import { createHost } from "../support/host.ts";
import { withoutCounters } from "../support/scene.ts";

export const POLICY_FOLDER = "/run/calico/bpf/policy";

/** Felix's maps go by the interface's index. A bridge with no port stands in for a dummy. */
function device({ ifname, ifindex, link, linkinfo }, links) {
  const add = `ip link add ${ifname} index ${ifindex} type`;
  const { id, port, local6, local = local6 } = linkinfo?.info_data ?? {};
  const twin = links.find((other) => other.ifname === link);
  if (linkinfo?.info_kind === "vxlan")
    return `${add} vxlan ${local ? `id ${id} local ${local}` : "external"} dstport ${port}`;
  if (linkinfo?.info_kind === "dummy") return `${add} bridge`;
  if (twin) return twin.ifindex < ifindex ? "" : `${add} veth peer name ${link} index ${twin.ifindex}`;
  return `${add} veth peer name ${ifname} index ${1000 + ifindex} netns elsewhere; ip -n elsewhere link set ${ifname} up`;
}

function programsOf(folder) {
  const [{ tc, xdp }] = jsonIn(folder, "programs.json").net;
  return [
    ...tc.map(({ kind, devname: device, name }) =>
      kind === "tcx/ingress"
        ? { hook: "tcx", device, pin: `/sys/fs/bpf/tcx/${device.replaceAll(".", "")}_ingress` }
        : { hook: "tc", device, name: name.replace(":", "-") },
    ),
    // Felix's has no link. The pin only keeps this one attached, and has a name that tells nothing.
    ...xdp.map(({ devname: device }) => ({ hook: "xdp", device, pin: `/sys/fs/bpf/kept-${device}` })),
  ].map((program) => ({ ...program, does: "nothing" }));
}

/** `changeMap` may alter each map before it is made. */
export async function rebuildCalicoNode(name, changeMap = (map) => map) {
  const folder = calicoFolder(name);
  const links = jsonIn(folder, "ip-addr.json");
  const node = await createHost();
  const script = [
    "ip netns add elsewhere; sysctl -qw net.ipv6.conf.default.addr_gen_mode=1",
    ...links.filter(({ ifname }) => ifname !== "lo").map((link) => device(link, links)),
    sysctls(folder),
    addresses(links),
    routing(folder, 4),
    routing(folder, 6),
    ...rules(folder).map(withoutCounters),
    fed("nft -f -", jsonIn(folder, "scene.json").addedRules ?? ""),
    // Felix's folder is closed even to root.
    existsSync(`${folder}/policy`)
      ? `install -D -t ${POLICY_FOLDER} '${folder}'/policy/*; chmod -R 600 ${POLICY_FOLDER}`
      : "",
  ];
  await node.sh("cat >/run/node.sh; bash -eu /run/node.sh", script.join("\n"));
  for (const [program, sockets] of socketsByProgram(folder)) await node.listen(sockets, program);
  await loadBpf(node, { maps: jsonIn(folder, "maps.json").map(changeMap), programs: programsOf(folder) });
  return node;
}
