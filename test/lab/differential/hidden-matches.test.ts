import { nft } from "./rig.ts";
import { useRig } from "./suite.ts";

const table = (family, head, rules) =>
  nft(`table ${family} t { chain c { type filter hook ${head}; th sport 8000-8010 accept; ${rules}; }; }`);
const input = (rules) => table("inet", "input priority 0", rules);
const ingress = (device, rules) => table("netdev", `ingress device ${device} priority 0`, rules);

/** Read as nft lists it, each would also act on packets that it really lets pass. */
const RULES = {
  "the family before a reset": input("meta nfproto ipv6 tcp dport 8001 reject with tcp reset"),
  "the family just before a reset": input("tcp dport 8001 meta nfproto ipv4 reject with tcp reset"),
  "the frame's type before a reset": ingress("eth0", "meta protocol ip tcp dport 8001 reject with tcp reset"),
  "the Ethernet type before a reset": ingress("eth0", "ether type ip6 tcp dport 8001 reject with tcp reset"),
  "the connection's family": input("ct l3proto ipv4 tcp dport 8001 drop"),
  "the connection's protocol": input("ct protocol tcp th dport 8001 drop"),
  "that there is a connection": `${table("ip", "input priority 0", "ct l3proto ipv4 tcp dport 8001-8003 drop")}
    iptables-legacy -t raw -A PREROUTING -p tcp --dport 8001 -j CT --notrack`,
  "the link's type": input("meta iiftype ether ip saddr 0.0.0.0/1 drop"),
  "the link's type at ingress": ingress("lo", "meta iiftype ether ip6 saddr ::1 drop"),
  "the link's type, which an Ethernet header needs": input("ether type ip ip saddr 0.0.0.0/1 drop"),
  "a match after a mark, which is set all the same": input(
    "meta mark set 1 ct l3proto ipv4 tcp dport 8001 accept; tcp dport 8001 meta mark 1 drop",
  ),
  "the family of a protocol field before a TCP option": input("ip protocol tcp tcp option maxseg exists drop"),
  "a match in an inline chain": input("jump { udp dport 8002 drop; ct l3proto ipv6 tcp dport 8001 drop; }"),
  "a match before an inline chain": input("meta iiftype ether meta nfproto ipv4 goto { ip saddr 0.0.0.0/1 drop; }"),
};

describe("a match that nft leaves out of its listing", () => {
  const rig = useRig();

  for (const [name, script] of Object.entries(RULES)) rig.itAgrees(`counts: ${name}`, script, { hasUnknown: false });
});
