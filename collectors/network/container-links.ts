// The links that container engines and network plugins make on the node's side, by the exact form of their names.
// Tunnels to other nodes are among them, as they carry the pod network.

export interface LinkForm {
  readonly name: RegExp;
  readonly kinds: readonly string[];
  /** Names that a link made later may have. `*` ends a prefix. */
  readonly later?: readonly string[];
  /** The fewest and the most hex digits that follow such a prefix. */
  readonly idLength?: readonly [number, number];
  /** `later` holds only on a node that has a container link with such a name. */
  readonly sign?: RegExp;
}

/** Links that come in pairs. What one end sends, the other receives. */
export const PAIRED_KINDS: readonly string[] = ["veth", "netkit"];

const VETH = ["veth"];
const BRIDGE = ["bridge"];
/** A bridge with no ports holds addresses as well, where the kernel has no dummy driver. */
const DUMMY = ["dummy", "bridge"];
/** Open vSwitch's own ports are taps when its data path runs in user space. */
const SWITCH_PORT = ["openvswitch", "tun"];

export const LINK_FORMS: readonly LinkForm[] = [
  // Docker has 7 hex digits, the CNI plugins and LXD have 8, and Podman counts.
  { name: /^veth([0-9a-f]{7,8}|\d+)$/, kinds: VETH, later: ["veth*"], idLength: [7, 8] },
  { name: /^docker(\d+|_gwbridge)$/, kinds: BRIDGE, later: ["docker0", "docker_gwbridge"] },
  { name: /^br-[0-9a-f]{12}$/, kinds: BRIDGE, later: ["br-*"], idLength: [12, 12], sign: /^(br-|docker)/ },
  { name: /^cni\d+$/, kinds: BRIDGE, later: ["cni0"] },
  { name: /^podman\d+$/, kinds: BRIDGE, later: ["podman*"], idLength: [1, 2] },
  { name: /^cni-podman\d+$/, kinds: BRIDGE, later: ["cni-podman*"], idLength: [1, 2] },
  { name: /^lxcbr\d+$/, kinds: BRIDGE, later: ["lxcbr0"] },
  { name: /^((lxdbr|incusbr|nerdctl)\d+|cbr0|kube-bridge|weave)$/, kinds: BRIDGE },
  { name: /^vethwe-(bridge|datapath)$/, kinds: VETH },
  { name: /^(kube-ipvs0|kube-dummy-if|nodelocaldns|pod-id-link0)$/, kinds: DUMMY },

  { name: /^flannel(-v6)?\.\d+$/, kinds: ["vxlan"], later: ["flannel.1", "flannel-v6.1"], sign: /^flannel/ },
  { name: /^flannel-wg(-v6)?$/, kinds: ["wireguard"], later: ["flannel-wg", "flannel-wg-v6"], sign: /^flannel/ },
  { name: /^flannel\d+$/, kinds: ["tun"] },
  { name: /^(flannel\.ipip|tunl0|cilium_ipip4|cilium_tunl)$/, kinds: ["ipip"] },

  { name: /^cali[0-9a-f]{11}$/, kinds: PAIRED_KINDS, later: ["cali*"], idLength: [11, 11] },
  { name: /^bpf(in|out)\.cali$/, kinds: VETH },
  { name: /^vxlan(-v6)?\.calico$/, kinds: ["vxlan"] },
  { name: /^(wireguard|wg-v6)\.cali$/, kinds: ["wireguard"] },

  { name: /^lxc([0-9a-f]{12}|_health)$/, kinds: PAIRED_KINDS, later: ["lxc*"], idLength: [12, 12] },
  { name: /^cilium_(host|net)$/, kinds: PAIRED_KINDS },
  { name: /^cilium_vxlan$/, kinds: ["vxlan"], later: ["cilium_vxlan"], sign: /^cilium_/ },
  { name: /^cilium_geneve$/, kinds: ["geneve"], later: ["cilium_geneve"], sign: /^cilium_/ },
  { name: /^cilium_wg0$/, kinds: ["wireguard"], later: ["cilium_wg0"], sign: /^cilium_/ },
  { name: /^cilium_(ipip6|ip6tnl)$/, kinds: ["ip6tnl"] },

  { name: /^(antrea-gw|ovn-k8s-mp)\d+$/, kinds: SWITCH_PORT },

  { name: /^azv([0-9a-f]{7}|[0-9a-f]{11})$/, kinds: VETH, later: ["azv*"], idLength: [7, 11], sign: /^azv/ },
  { name: /^gke[0-9a-f]{11}$/, kinds: VETH, later: ["gke*"], idLength: [11, 11], sign: /^gke/ },
  { name: /^eni[0-9a-f]{11}$/, kinds: VETH, later: ["eni*"], idLength: [11, 11], sign: /^eni/ },
  // An EKS pod with a security group of its own has one of each.
  { name: /^vlan[0-9a-f]{11}$/, kinds: VETH },
  { name: /^vlan\.eth\.\d+$/, kinds: ["vlan"] },
];

/** For the routes of a whole Internet table, each of which asks about its link. */
const ANY_NAME = new RegExp(LINK_FORMS.map(({ name }) => name.source).join("|"));

export function hasContainerName(name: string): boolean {
  return ANY_NAME.test(name);
}

export function formOf(name: string): LinkForm | undefined {
  return LINK_FORMS.find((form) => form.name.test(name));
}
