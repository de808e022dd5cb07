// Where a node has a Calico host policy, and packets get past it in a way that its author would not expect.
import type { CalicoFacts, PolicyTier } from "../../../../collectors/bpf/calico/facts.ts";
import { FAMILIES, familyOf } from "../../../../lib/ip/address.ts";
import { listed } from "../../../../lib/text.ts";
import type { Reach } from "../../../report/model.ts";
import { closeForwards } from "../../fixes/firewall.ts";
import { type Fix, setting } from "../../fixes/steps.ts";
import { plain } from "../../fixes/text.ts";
import type { JudgedPort, Problem, RuleInput } from "../../rule.ts";
import { portList } from "../../support/naming.ts";
import { addressesOf, answeringExternally, anyIsKnown } from "../../support/reach.ts";

interface Bypass {
  readonly subject: string;
  takes(port: JudgedPort, path: Reach): boolean;
  /** The ports follow it. */
  readonly lead: string;
  fix(found: readonly { port: JudgedPort; addresses: string[] }[]): Fix;
}

function unpolicedFamilies({ devices }: CalicoFacts): Bypass[] {
  return FAMILIES.filter((family) => !devices.some((device) => device.family === family)).map((family) => ({
    subject: `ipv${family}`,
    takes: (_port, { address }) => familyOf(address) === family,
    lead: `IPv${family} is off in Felix, so Calico's host policy does not apply to it, and these answer there`,
    fix: () => [
      setting(
        `Have Felix serve IPv${family}, which takes an IP pool of that family and a node address in it. Or close the ports at the node's firewall, or take the IPv${family} addresses off the node.`,
      ),
    ],
  }));
}

function leftOutDevices({ devices }: CalicoFacts, { reachability }: RuleInput): Bypass {
  const names = reachability.topology.ingresses
    .filter(({ zone, device }) => zone === "external" && !devices.some(({ name }) => name === device))
    .map(({ device }) => device);
  return {
    subject: "interface",
    takes: (_port, path) => names.includes(path.interface),
    lead: `Calico has no program on ${plain(listed([...new Set(names)], 3))}, so no host policy applies there, not even one for all interfaces, and these answer`,
    fix: () => [
      setting(
        "Add the interface to bpfDataIfacePattern in the FelixConfiguration, which also opens the NodePorts on it. Or close the ports at the node's firewall.",
      ),
    ],
  };
}

const isServed = ({ kind }: JudgedPort): boolean => kind === "nodeport" || kind === "service";

function failsafeBackends({ failsafes, hostAddresses, devices }: CalicoFacts): Bypass {
  const leadsToFailsafe = ({ protocol, insight }: JudgedPort): boolean =>
    insight.targets.some(
      ({ address, port }) =>
        hostAddresses.includes(address) && failsafes.some((one) => one.protocol === protocol && one.port === port),
    );
  return {
    subject: "failsafe",
    takes: (port, path) =>
      isServed(port) && leadsToFailsafe(port) && devices.some(({ name, policy }) => name === path.interface && policy),
    lead: "These lead to one of Calico's failsafe ports on this node, so no host policy closes them, not even a preDNAT one",
    fix: () => [
      setting(
        "Give the Service the type ClusterIP. Or narrow that port's `net` in the FelixConfiguration's failsafeInboundHostPorts, once a policy allows those who need it.",
      ),
    ],
  };
}

/** A rule that denies everyone this very number. One with further conditions may not be meant for the port. */
function deniesNumber(tiers: readonly PolicyTier[], { protocol, port }: JudgedPort): boolean {
  const decider = tiers
    .flatMap(({ rules }) => rules)
    .find(({ matches }) =>
      matches.every((match) =>
        match.kind === "protocol"
          ? (match.name === protocol) !== match.negated
          : match.kind === "ports" &&
            match.side === "destination" &&
            !match.negated &&
            match.ports.some(([low, high]) => low <= port && port <= high),
      ),
    );
  return decider?.action === "deny" && decider.matches.some(({ kind }) => kind === "ports");
}

function ordinaryDenials({ devices }: CalicoFacts, input: RuleInput): Bypass {
  return {
    subject: "nodeport",
    takes: (port, path) =>
      port.kind === "nodeport" &&
      path.verdict === "open" &&
      devices.some(
        ({ name, family, policy }) =>
          name === path.interface &&
          family === familyOf(path.address) &&
          policy &&
          !("unread" in policy) &&
          deniesNumber([...policy.ordinary, ...policy.forward], port),
      ),
    lead: "A Calico policy denies these numbers, but it is no preDNAT policy and so sees only the backend's port. They answer",
    fix: (found) => [closeForwards("Close them before their DNAT:", found, input)],
  };
}

export function bypassesOf(input: RuleInput): Problem[] {
  const calico = input.facts.bpf?.calico;
  if (!calico?.devices.some(({ policy }) => policy)) return [];
  const bypasses = [
    ...unpolicedFamilies(calico),
    leftOutDevices(calico, input),
    failsafeBackends(calico),
    ordinaryDenials(calico, input),
  ];
  return bypasses.flatMap(({ subject, takes, lead, fix }) => {
    const found = input.ports
      .filter(({ ephemeral }) => !ephemeral)
      .map((port) => ({ port, paths: answeringExternally(port).filter((path) => takes(port, path)) }))
      .filter(({ paths }) => paths.length > 0);
    if (found.length === 0) return [];
    const [ports, paths] = [found.map(({ port }) => port), found.flatMap((one) => one.paths)];
    return {
      subject,
      concerns: ports,
      addresses: addressesOf(paths),
      certain: anyIsKnown(paths),
      message: `${lead}: ${portList(ports)}.`,
      fix: fix(found.map(({ port, paths }) => ({ port, addresses: addressesOf(paths) }))),
    };
  });
}
