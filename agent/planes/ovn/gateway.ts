// What becomes of packets at a gateway bridge: the flows choose between the node and OVN, and OVN chooses a backend.
import type { KubernetesFacts } from "../../../collectors/kubernetes/facts.ts";
import type { NetworkFacts } from "../../../collectors/network/facts.ts";
import type { Bridge } from "../../../collectors/openflow/facts.ts";
import { patchToOvn, uplinksOf } from "../../../collectors/openflow/listings.ts";
import { type Family, parseAddress } from "../../../lib/ip/address.ts";
import { addressSet } from "../../../lib/ip/cidr.ts";
import { contains } from "../../../lib/ip/ranges.ts";
import { memoized } from "../../../lib/memoize.ts";
import { lookUp, splitByValue } from "../../walk/evaluate.ts";
import { changed, type Flow, type Forward, type HookContext } from "../../walk/flow.ts";
import { type PlaneStage, type StageExits, translated } from "../../walk/plane-stages.ts";
import type { Claim } from "../plane.ts";
import { type Balancer, balancersOf } from "./balancers.ts";
import type { Claims } from "./claims.ts";
import type { FlowEntry } from "./flow-text.ts";
import { pipelineOf, type Switching } from "./pipeline.ts";

export interface OvnForward extends Forward {
  readonly claim: Claim;
}

export interface Gateway {
  /** From an uplink to the bridge's own device. */
  readonly fromUplink: PlaneStage;
  /** From the node into the bridge's own device. */
  readonly fromNode: PlaneStage;
  /** From the node into the management port, which leads to OVN without passing the bridge. */
  readonly byManagementPort: PlaneStage;
}

export const OVN = "OVN";
const UNNAMED: Claim = { kind: "forward", owner: {} };

const forwardFor = (claim: Claim): OvnForward => ({ plane: OVN, claim });

/**
 * The node's address in ovnkube's masquerade subnet, such as 169.254.0.2: the source that the flows give to what the node
 * sends to a Service. The address before it is OVN's, and the one after it stands for Services with policy Local.
 */
function masqueradeAddress(entries: readonly FlowEntry[], family: Family): bigint | undefined {
  for (const { table, matches, actions } of entries) {
    if (table !== 0 || matches.get("in_port") !== "LOCAL" || matches.has("pkt_mark")) continue;
    const isToNetwork = (matches.get("nw_dst") ?? matches.get("ipv6_dst"))?.includes("/");
    const source = isToNetwork ? parseAddress(/nat\(src=([\da-f.:]+)\)/.exec(actions.join())?.[1] ?? "") : undefined;
    if (source?.family === family) return source.value;
  }
  return undefined;
}

export function gatewayOf(bridge: Bridge, network: NetworkFacts, cluster: KubernetesFacts, claims: Claims): Gateway {
  const pipeline = pipelineOf(bridge);
  const masquerade = memoized((family: Family) => masqueradeAddress(pipeline.entries, family));
  const balancers = memoized((family: Family) => {
    const own = masquerade(family);
    return balancersOf(cluster, family, own && own + 1n);
  });
  const nodeAddresses = addressSet(
    network.interfaces.flatMap(({ addresses }) => addresses.map(({ address }) => address)),
  );
  const serviceAddresses = addressSet(cluster.services?.flatMap(({ externalAddresses }) => externalAddresses) ?? []);
  const [patch, uplinks] = [patchToOvn(bridge), uplinksOf(bridge)];
  const noService =
    cluster.services === undefined
      ? "OVN's load balancers, since the Services were not read"
      : "OVN's load balancers, which may still serve a Service that the API no longer has";

  function balance(flow: Flow, balancer: Balancer, { family }: HookContext, exits: StageExits): void {
    const { claim, name, backends, localOnly, doubt } = balancer;
    const forward = forwardFor(claim);
    const taken = translated(flow, forward);
    if (doubt !== undefined) exits.send(exits.undecided(taken, doubt), OVN);
    else if (backends.length === 0) exits.refuse(taken, `${name} has no endpoint${localOnly ? " on this node" : ""}`);
    for (const { address, port } of doubt === undefined ? backends : []) {
      const sent = address === undefined ? taken : translated(flow, forward, address, port);
      if (address !== undefined && contains(nodeAddresses[family], address)) {
        const own = masquerade(family);
        const step = `OVN balances it to a host-network endpoint of ${name}, so it comes back in by ${bridge.name}`;
        exits.arrive(exits.note(changed(sent, { fromAddress: own && own - 1n }), step), bridge.name);
      } else {
        const where = address === undefined ? " on another node" : "";
        exits.send(exits.note(sent, `OVN balances it to an endpoint of ${name}${where}`), OVN);
      }
    }
  }

  function throughBridge(flow: Flow, inPort: string, place: HookContext, exits: StageExits): Flow[] {
    const isFromNode = inPort === "LOCAL";
    const passing: Flow[] = [];
    const claimOf = (entry: FlowEntry): Claim => claims.ofEntry(entry, place.protocol) ?? UNNAMED;

    function toOvn(part: Flow, entry: FlowEntry): void {
      const { internal, external } = balancers(place.family);
      const claim = claims.ofEntry(entry, place.protocol);
      // ovnkube also sends OVN a copy of what is for the node, such as BFD.
      const isCopy = entry.actions.some((action) => action === "LOCAL" || action === "NORMAL");
      lookUp(isFromNode ? internal : external, part, place, (piece, element) => {
        if (element !== undefined) balance(piece, element.value, place, exits);
        else if (isCopy) return;
        else if (isFromNode || (claim !== undefined && claim.owner.service === undefined))
          exits.send(exits.undecided(translated(piece, forwardFor(claim ?? UNNAMED)), noService), OVN);
        else exits.refuse(piece, "OVN has no load balancer for that address and port");
      });
    }

    const switching: Switching = {
      place,
      exits,
      output(part, port, entry) {
        const isUplink = uplinks.some(({ number }) => `${number}` === port);
        if (port === "NORMAL" || (isFromNode ? isUplink : port === "LOCAL")) passing.push(part);
        else if (port === `${patch?.number}`) toOvn(part, entry);
        else {
          const name = bridge.ports.find(({ number }) => `${number}` === port)?.name ?? `port ${port}`;
          switching.lose(part, `what is behind ${name} on ${bridge.name}`, entry);
        }
      },
      lose(part, what, entry) {
        passing.push(exits.undecided(part, what, forwardFor(claimOf(entry))));
      },
      // Such a flow takes any destination. Services' addresses are routed here, so they get a forward that lists them.
      forwardsOf(part, entry) {
        const [named, others]: [Flow[], Flow[]] = [[], []];
        splitByValue(part, "destination", serviceAddresses[place.family], named, others);
        return [...named, ...others].map((piece) => [piece, forwardFor(claimOf(entry))]);
      },
    };
    pipeline.run(flow, inPort, switching);
    return passing;
  }

  return {
    fromUplink(flow, place, exits) {
      const uplink = bridge.ports.find(({ name }) => name === place.input?.name);
      return throughBridge(flow, `${uplink?.number}`, place, exits);
    },
    fromNode: (flow, place, exits) => throughBridge(flow, "LOCAL", place, exits),
    byManagementPort(flow, place, exits) {
      const own = masquerade(place.family);
      const passing: Flow[] = [];
      lookUp(balancers(place.family).internal, flow, place, (part, element) => {
        if (element !== undefined) balance(part, element.value, place, exits);
        else passing.push(own && part.state.toAddress === own + 1n ? exits.undecided(part, noService) : part);
      });
      return passing;
    },
  };
}
