// What generated rules are made of. `{name}` is a value from VALUES, and `{!}` an optional negation. `{l4}` is the rule's
// protocol, `{chain}` the next chain, and `{inline}` the body of an inline one. `tcp: ` before a text keeps it to TCP rules.

export const PORTS = [8001, 8002, 8003, 8004, 8005, 8006, 8007];

const BY_FAMILY = {
  source: {
    4: ["198.51.100.0/24", "203.0.113.5", "10.0.0.0/8", "127.0.0.0/8", "192.0.0.0/2"],
    6: ["2001:db8:1::/64", "2001:db8:9::5", "fd00::/8", "::1", "2001:db8::/32"],
  },
  sourceRange: {
    4: ["10.77.0.1-10.77.0.2", "198.51.100.2-203.0.113.5"],
    6: ["fd00:77::1-fd00:77::2", "2001:db8:1::2-2001:db8:9::5"],
  },
  destination: {
    4: ["198.51.100.10", "10.77.0.0/24", "127.0.0.1", "10.244.0.2", "192.0.2.50", "10.0.0.0/8"],
    6: ["2001:db8:1::10", "fd00:77::/64", "::1", "fd00:244::2", "2001:db8:5::50", "fd00::/8"],
  },
  host: {
    4: ["198.51.100.10", "10.77.0.10", "127.0.0.1", "192.0.2.50"],
    6: ["2001:db8:1::10", "fd00:77::10", "::1", "2001:db8:5::50"],
  },
  client: { 4: ["198.51.100.1", "203.0.113.5", "10.77.0.2"], 6: ["2001:db8:1::1", "2001:db8:9::5", "fd00:77::2"] },
  target: {
    4: ["10.244.0.2", "10.244.0.2", "10.77.0.10", "127.0.0.1"],
    6: ["fd00:244::2", "fd00:244::2", "fd00:77::10", "::1"],
  },
  pod: { 4: ["10.244.0.2"], 6: ["fd00:244::2"] },
  // A hash of the client's address picks one, so a retry cannot reach the other. No rule may tell the two apart.
  pods: { 4: ["10.244.0.3-10.244.0.4"], 6: ["fd00:244::3-fd00:244::4"] },
  ip: { 4: ["ip"], 6: ["ip6"] },
  v: { 4: ["4"], 6: ["6"] },
  icmp: { 4: ["icmp"], 6: ["icmpv6"] },
  ttl: { 4: ["ttl"], 6: ["hoplimit"] },
  protocolField: { 4: ["ip protocol"], 6: ["ip6 nexthdr"] },
};

export function valuesOf(name, family) {
  if (name === "[target]") return BY_FAMILY.target[family].map((address) => (family === 6 ? `[${address}]` : address));
  return BY_FAMILY[name]?.[family] ?? VALUES[name];
}

const VALUES = {
  port: PORTS,
  low: [8001, 8002, 8003],
  high: [8004, 8005, 8007],
  device: ["eth0", "eth1", "cni0", "lo"],
  prefix: ["eth", "c", "l"],
  bit: ["0x1", "0x2", "0x3"],
  state: ["new", "established,related", "untracked", "invalid", "new,untracked"],
  type: ["local", "unicast", "multicast"],
  verdict: ["accept", "drop", "drop", "return", "continue"],
  group: ["0", "7"],
  list: ["a", "b"],
  compare: ["<", "<=", ">", ">="],
};

/** Matches by what they test: a rule has at most one of each. `input` and `output` need that interface. */
export const IPTABLES_MATCHES = {
  source: ["{!} -s {source}", "-m iprange {!} --src-range {sourceRange}", "-m set {!} --match-set nets{v} src"],
  destination: [
    "{!} -d {destination}",
    "-m addrtype {!} --dst-type {type}",
    "-m set {!} --match-set services{v} dst,dst",
  ],
  port: [
    "{!} --dport {port}",
    "{!} --dport {low}:{high}",
    "-m multiport {!} --dports {low},{high}:8009",
    "-m multiport {!} --ports {low},{high}",
    "-m set {!} --match-set ports dst",
  ],
  input: ["{!} -i {device}", "{!} -i {prefix}+", "-m devgroup {!} --src-group {group}"],
  output: ["{!} -o {device}", "{!} -o {prefix}+", "-m devgroup {!} --dst-group {group}"],
  socket: ["-m socket", "-m socket --transparent", "-m socket --nowildcard", "-m socket --transparent --nowildcard"],
  mark: ["-m mark {!} --mark {bit}", "-m mark {!} --mark 0x1/{bit}", "-m connmark {!} --mark {bit}/0x3"],
  connection: [
    "-m conntrack {!} --ctstate {state}",
    "-m state {!} --state {state}",
    "-m conntrack {!} --ctstate DNAT",
    "-m conntrack {!} --ctorigdst {destination}",
    "-m conntrack {!} --ctorigdstport {low}:{high}",
    "-m conntrack {!} --ctstate {state} --ctorigdstport {port}",
    "-m conntrack {!} --ctstatus CONFIRMED",
    "-m conntrack --ctdir ORIGINAL {!} --ctreplsrc {destination}",
    "-m helper {!} --helper ftp",
    "-m connbytes {!} --connbytes {bit}: --connbytes-mode packets --connbytes-dir both",
  ],
  other: [
    "-m addrtype {!} --src-type LOCAL",
    "-m limit --limit 10000/second --limit-burst 10000",
    "-m recent {!} --rcheck --name never-set",
    "-m recent --set --name seen",
    "-m physdev {!} --physdev-in eth0",
    "-m pkttype {!} --pkt-type unicast",
    "-m set {!} --match-set triples{v} dst,dst,src",
    "-m statistic --mode random --probability 0.5",
    "-m recent --set --name {list} -m recent {!} --rcheck --name never-set",
    "-m recent --set --name own -m recent {!} --rcheck --seconds 60 --name own",
    "tcp: -m string --algo bm {!} --string password",
    "tcp: -m tcp {!} --syn",
    "tcp: -m tcpmss {!} --mss 1:500",
    '-m comment --comment "a \\"quoted\\" -j DROP"',
  ],
};

export const IPTABLES_TARGETS = {
  any: [
    "-j ACCEPT",
    "-j RETURN",
    "-j {chain}",
    "-g {chain}",
    "-j MARK --set-mark {bit}",
    "-j MARK --xor-mark {bit}",
    "-j LOG",
    "-j SET --add-set visitors{v} src",
  ],
  filter: [
    "-j DROP",
    "-j DROP",
    "-j CONNMARK --set-mark {bit}",
    "-j CONNMARK --save-mark",
    "-j CONNMARK --restore-mark --nfmask 0x1",
  ],
  reject: ["-j REJECT", "tcp: -j REJECT --reject-with tcp-reset"],
  raw: ["-j NOTRACK", "-j CT --notrack"],
  dnat: [
    "-j DNAT --to-destination {[target]}:{port}",
    "-j DNAT --to-destination {[target]}:{port}",
    "-j DNAT --to-destination {target}",
    "-j DNAT --to-destination {pods}",
    "-j DNAT --to-destination :{port}",
    "-j DNAT --to-destination {[target]}:{low}-{high}",
    "-j DNAT --to-destination {[target]}:{low}-{high}/8002",
    "-j REDIRECT --to-ports {port}",
    "-j REDIRECT",
  ],
  snat: ["-j MASQUERADE", "-j MASQUERADE"],
};

export const NFT_MATCHES = {
  source: [
    "{ip} saddr {!} {source}",
    "{ip} saddr {!} {sourceRange}",
    "{ip} saddr {!} @nets{v}",
    "{ip} saddr {!} { {client}, {pod} }",
  ],
  destination: [
    "{ip} daddr {!} {destination}",
    "fib daddr type {!} {type}",
    "{ip} daddr . meta l4proto . th dport {!} @services{v}",
  ],
  port: [
    "th dport {!} {port}",
    "{l4} dport {!} {port}",
    "{l4} dport {!} { {low}, {high} }",
    "th dport {!} {low}-{high}",
    "th dport {!} { {low}, {high}-8009 }",
    "th dport {compare} {port}",
    "th dport & {bit} == 0x1",
    "{ip} saddr . th dport {!} { {source} . {low}-{high} }",
  ],
  input: [
    "iifname {!} {device}",
    "iif {!} {device}",
    'iifname {!} "{prefix}*"',
    "iifname {!} { lo, eth1 }",
    "fib daddr . iif type {!} local",
    "meta iiftype {!} ether",
    "meta iifgroup {!} {group}",
    "meta iifkind {!} veth",
  ],
  output: [
    "oifname {!} {device}",
    "oif {!} {device}",
    'oifname {!} "{prefix}*"',
    "meta oiftype {!} ether",
    "meta oifgroup {!} {group}",
  ],
  socket: ["socket transparent {!} 1", "socket wildcard 0", "socket wildcard 1"],
  mark: ["meta mark {!} {bit}", "meta mark & {bit} != 0", "meta mark & {bit} == 0x1", "meta mark ^ 0x1 == 0x2"],
  connection: [
    "ct state {!} {state}",
    "ct state {!} { {state} }",
    "ct state ! {state}",
    "ct status dnat",
    "ct status & dnat == 0",
    "ct status {!} dnat,snat",
    "ct mark {!} {bit}",
    "ct original {ip} daddr {!} {destination}",
    "ct original proto-dst {!} {port}",
    "ct direction original",
    "ct l3proto {!} ipv{v}",
    "ct protocol {!} {l4}",
    'ct helper {!} "ftp"',
    "ct original packets {compare} {bit}",
  ],
  other: [
    "fib saddr type {!} local",
    "limit rate 10000/second burst 10000 packets",
    "limit rate over 10000/second burst 10000 packets",
    "meta pkttype {!} host",
    "meta nfproto {!} ipv{v}",
    "th sport {!} 1024-65535",
    "numgen random mod 2 == 0",
    "{protocolField} {!} {l4}",
    "{ip} saddr {!} @slow{v}",
    "tcp: tcp flags syn / syn,ack",
    "tcp: tcp option maxseg size {compare} 500",
    "counter",
  ],
};

/** Each may end its rule: for the other family or protocol, for a key that its map lacks, or by a limit. */
export const NFT_STATEMENTS = [
  "{ip} dscp set af21",
  "{ip} {ttl} set 60",
  "tcp: tcp option maxseg size set 1200",
  "tcp: tcp window set 1000",
  "tcp: reset tcp option timestamp",
  "meta priority set 1:2",
  "meta priority set th dport map { {low} : 1:1, {high} : 1:2 }",
  "meta mark set {ip} daddr map { {host} : {bit} }",
  "meta mark set meta mark map { 0 : 1, 2 : 3 }",
  "meta nftrace set 0",
  "counter name th dport map { {low} : tally }",
  "limit name th dport map { {low} : roomy, {high} : flooded }",
  "update @busy{v} { {ip} saddr }",
  "update @calm{v} { {ip} saddr }",
  "update @visitors{v} { {ip} saddr }",
  "update @rates{v} { {ip} saddr limit rate over 10000/second burst 10000 packets }",
  // An earlier probe may have joined the list, so it is asked only right after this packet has.
  "add @visitors{v} { {ip} saddr } {ip} saddr {!} @visitors{v}",
  "update @marks{v} { {ip} saddr : {bit} }",
  "log group 7",
];

/** What the parser does not know, or what differs between clients. A verdict that depends on one must be unknown. */
export const UNSETTLED = {
  nft: [
    "meta length {!} 0-1000",
    "{ip} dscp {!} cs0",
    "{ip} {ttl} {compare} 64",
    "tcp: tcp sequence {!} 22",
    "@nh,0,4 {!} {v}",
    "@th,16,16 {!} {port}",
    "meta cpu {!} 999",
    'meta day {!} "Monday"',
    "ether saddr {!} 02:00:00:00:00:09",
    "meta mark set @th,16,16 map { {low} : {bit} }",
    "meta mark set meta cpu",
    "quota 100000 mbytes",
    "{ip} ecn set not-ect",
    "th dport {low} {l4} dport set {port}",
    "th dport {low} {ip} daddr set {host}",
  ],
  iptables: [
    "-m length {!} --length 0:1000",
    "-m dscp {!} --dscp 0",
    '-m u32 {!} --u32 "0x0>>0x1c={v}"',
    "-m time --timestart 00:00 --timestop 00:01",
    "-m cpu {!} --cpu 999",
    '-m bpf --bytecode "1,6 0 0 1"',
  ],
};

export const NFT_TARGETS = {
  any: [
    "accept",
    "drop",
    "return",
    "jump {chain}",
    "goto {chain}",
    "jump { {inline} }",
    "jump { {inline} }",
    "goto { {inline} }",
    "meta mark set {bit}",
    "meta mark set meta mark ^ {bit} accept",
    "meta mark set th dport map { {low} : 1, {high} : 2 }",
    "th dport vmap { {low} : {verdict}, {high}-8009 : jump {chain} }",
    "iifname vmap { lo : {verdict}, eth0 : goto {chain} }",
    "{ip} daddr . th dport vmap { {host} . {port} : {verdict} }",
    "numgen random mod 2 vmap { 0 : {verdict}, 1 : goto {chain} }",
  ],
  filter: [
    "drop",
    "ct mark set {bit}",
    "ct mark set meta mark map { 0 : 2, 1 : 3 } drop",
    "ct mark set meta mark",
    "meta mark set ct mark",
    "ct state vmap { new : {verdict}, untracked : drop }",
  ],
  reject: ["reject", "reject with {icmp} type admin-prohibited", "tcp: reject with tcp reset"],
  raw: ["notrack"],
  dnat: [
    "dnat {ip} to {[target]}:{port}",
    "dnat {ip} to {[target]}:{port}",
    "dnat {ip} to {target}",
    "dnat {ip} to {pods}",
    "dnat {ip} to {[target]}:{low}-{high}",
    "dnat {ip} to th dport map { {low} : {target} . {port}, {high} : {pod} . 8001 }",
    "dnat {ip} to {ip} saddr map { {client} : {target} }",
    "redirect to :{port}",
    "redirect",
  ],
  snat: ["masquerade", "masquerade"],
};

export const IPSETS = `
create ports bitmap:port range 8000-8010
add ports 8002
add ports 8005
create visitors4 hash:ip
create visitors6 hash:ip family inet6
create nets4 hash:net
add nets4 192.0.0.0/2
add nets4 203.0.113.0/24 nomatch
create nets6 hash:net family inet6
add nets6 2001:db8::/32
add nets6 2001:db8:9::/48 nomatch
create services4 hash:ip,port
add services4 198.51.100.10,tcp:8001
add services4 192.0.2.50,udp:8002
add services4 10.244.0.2,tcp:8003
create services6 hash:ip,port family inet6
add services6 2001:db8:1::10,udp:8001
create triples4 hash:ip,port,net
add triples4 10.77.0.10,tcp:8002,10.77.0.0/24
add triples4 198.51.100.10,udp:8001,203.0.113.0/24
create triples6 hash:ip,port,net family inet6
add triples6 fd00:77::10,tcp:8001,fd00::/16
`;

const FLOOD = "10000/second burst 10000 packets";
const changingSets = (v) => `
  set visitors${v} { type ipv${v}_addr; flags dynamic; }
  set rates${v} { type ipv${v}_addr; flags dynamic; }
  set busy${v} { type ipv${v}_addr; flags dynamic; limit rate over ${FLOOD}; }
  set calm${v} { type ipv${v}_addr; flags dynamic; limit rate ${FLOOD}; }
  set slow${v} { type ipv${v}_addr; limit rate ${FLOOD}; elements = { ${BY_FAMILY.client[v][0]} } }
  map marks${v} { type ipv${v}_addr : mark; flags dynamic; }`;

export const NFT_OBJECTS = `${changingSets(4)}${changingSets(6)}
  counter tally { }
  limit roomy { rate ${FLOOD}; }
  limit flooded { rate over ${FLOOD}; }
  set nets4 { type ipv4_addr; flags interval; elements = { 10.77.0.0/24, 203.0.113.0-203.0.113.9 } }
  set nets6 { type ipv6_addr; flags interval; elements = { fd00:77::/64, 2001:db8:9::5 } }
  set services4 { type ipv4_addr . inet_proto . inet_service; elements = { 198.51.100.10 . tcp . 8001, 192.0.2.50 . udp . 8002 } }
  set services6 { type ipv6_addr . inet_proto . inet_service; elements = { 2001:db8:1::10 . udp . 8001 } }`;
