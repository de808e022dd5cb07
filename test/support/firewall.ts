// Policies for `portscope firewall`, and what its proof says of a probe.
import fc from "fast-check";
import { addressSet, includesAddress } from "../../lib/ip/cidr.ts";
import { LINKS } from "./links.ts";

const SCOPE_TERMS = [
  ...["any", "loopback", "loopback", "primary", "private", "interface:eth0", "interface:eth1", "interface:eth*"],
  ...["interface:et?1", "10.77.0.0/24", "198.51.100.10", "198.51.100.0/24", "2001:db8:1::/64", "fd00:77::10", "::/0"],
];
const FROM_TERMS = [
  ...["any", "private", "primary", "interface:eth1", "10.77.0.2", "198.51.100.0/24", "203.0.113.0/24"],
  ...["2001:db8:99::/48", "fd00:77::/64", "0.0.0.0/0"],
];

const someOf = (terms) => fc.uniqueArray(fc.constantFrom(...terms), { minLength: 1, maxLength: 3 });
const perhaps = (arbitrary, freq = 2) => fc.option(arbitrary, { nil: undefined, freq });
const seldom = (value) => fc.constantFrom(undefined, undefined, undefined, undefined, undefined, value);

function entriesFor({ protocol, port, owner: { process } }) {
  return fc.record({
    ports: fc.constantFrom([port], [port], [port, 9], [`${port - 2}-${port + 2}`]),
    protocol: fc.constantFrom([protocol], [protocol], ["tcp", "udp", "sctp"]),
    owner: fc.constantFrom(undefined, process && { process }, process && { process }, { process: "another" }),
    scope: perhaps(someOf(SCOPE_TERMS)),
    from: perhaps(someOf(FROM_TERMS)),
    expires: seldom("2020-01-01"),
    nodes: seldom({ names: ["another-node"] }),
  });
}

/** Random policies about a report's `ports`, as objects. */
export function policiesFor(ports) {
  const services = ports.flatMap(({ owner: { namespace, service } }) => (service ? { namespace, service } : []));
  const exceptions = fc
    .tuple(fc.constantFrom({ namespace: "nowhere" }, ...services), someOf(SCOPE_TERMS))
    .map(([service, scope]) => ({ ...service, scope }));
  return fc.record({
    version: fc.constant(1),
    profiles: fc.constant([]),
    nodePorts: fc.record({ scope: perhaps(someOf(SCOPE_TERMS), 5), services: fc.array(exceptions, { maxLength: 4 }) }),
    allow: fc.array(fc.constantFrom(...ports).chain(entriesFor), { minLength: 3, maxLength: 12 }),
  });
}

/** Whether one of `effects` holds the probe `{ protocol, address, port, from, source? }`. */
export function isListed(effects, { protocol, address, port, from, source }) {
  const { device, own } = LINKS[from];
  const sender = source ?? own[Number(address.includes(":"))];
  const isAmong = (cidrs) => includesAddress(addressSet(cidrs), sender);
  return effects
    .filter((effect) => effect.protocol === protocol && effect.port <= port && port <= (effect.portEnd ?? effect.port))
    .flatMap(({ paths }) => paths)
    .filter((path) => path.address === address && path.interface === device)
    .some(({ sources, except = [] }) => sources === undefined || (isAmong(sources) && !isAmong(except)));
}

/** The rules that a port breaks by answering where, or whom, it should not. */
const REACH_RULES =
  /^(wildcard-bind|unexpected-port|scope-exceeded|nodeport-out-of-scope|loopback-reachable|source-port-bypass|routed-port|firewall-stale)$/;

export function reachFindings({ findings }) {
  return findings.filter(({ rule, severity }) => REACH_RULES.test(rule) && severity !== "info");
}
