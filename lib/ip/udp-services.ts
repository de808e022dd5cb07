/** UDP ports above the privileged ones on which a well-known server listens by default. */
const UDP_SERVICES: Readonly<Record<string, readonly number[]>> = {
  // Tunnels and overlays
  OpenVPN: [1194],
  L2TP: [1701],
  GTP: [2123, 2152],
  Nebula: [4242],
  IPsec: [4500],
  VXLAN: [4789, 4790, 8472],
  Geneve: [6081],
  flannel: [8285],
  ZeroTier: [9993],
  Tailscale: [41641],
  // A second interface takes the next number, and Cilium has one of its own.
  WireGuard: [51820, 51821, 51822, 51823, 51871],
  // Calls
  "H.323": [1719],
  MGCP: [2427, 2727],
  STUN: [3478, 3479, 5349],
  IAX: [4569],
  SIP: [5060, 5061, 5080],
  TeamSpeak: [9987],
  Jitsi: [10000],
  Mumble: [64738],
  // Authentication, routing and discovery
  "SQL Server Browser": [1434],
  RADIUS: [1645, 1646, 1812, 1813, 3799],
  SSDP: [1900],
  "WS-Discovery": [3702],
  BFD: [3784, 3785, 4784],
  mDNS: [5353],
  LLMNR: [5355],
  PFCP: [8805],
  // Clusters and storage
  NFS: [2049, 20048],
  Nomad: [4648],
  Corosync: [5404, 5405],
  memberlist: [7946],
  Consul: [8301, 8302, 8600],
  Alertmanager: [9094],
  memcached: [11211],
  Syncthing: [21027, 22000],
  BitTorrent: [6881, 51413],
  // Telemetry
  NetFlow: [2055, 4739, 9995, 9996],
  Jaeger: [5775, 6831, 6832],
  sFlow: [6343],
  StatsD: [8125, 9125],
  GELF: [12201],
  collectd: [25826],
  // Remote desktops, the web and devices
  RDP: [3389],
  CoAP: [5683, 5684],
  "HTTP/3": [8443],
  "EtherNet/IP": [44818],
  BACnet: [47808],
  // Games
  Minecraft: [19132, 19133],
  Source: [27015],
  Factorio: [34197],
};

const PORTS = new Set(Object.values(UDP_SERVICES).flat());
const FIRST_UNPRIVILEGED_PORT = 1024;

export function isWellKnownUdpPort(port: number): boolean {
  return port < FIRST_UNPRIVILEGED_PORT || PORTS.has(port);
}
