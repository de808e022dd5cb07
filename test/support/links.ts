/** For each neighbour: the node's interface towards it, and the IPv4 and IPv6 address of each end. */
export const LINKS = {
  outside: { device: "eth0", node: ["198.51.100.10", "2001:db8:1::10"], own: ["198.51.100.1", "2001:db8:1::1"] },
  peer: { device: "eth1", node: ["10.77.0.10", "fd00:77::10"], own: ["10.77.0.2", "fd00:77::2"] },
  pod: { device: "cni0", node: ["10.244.0.1", "fd00:244::1"], own: ["10.244.0.2", "fd00:244::2"] },
};
