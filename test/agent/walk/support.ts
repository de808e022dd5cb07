// Sends packets through the testbed's node, with rules and planes of a test's own choosing.
import { ALL_PORTS, CLIENT_PORTS, UNTOUCHED } from "../../../agent/walk/flow.ts";
import { travel } from "../../../agent/walk/journey.ts";
import { kernelOf } from "../../../agent/walk/kernel.ts";
import { formatAddress, parseAddress } from "../../../lib/ip/address.ts";
import { addressSet } from "../../../lib/ip/cidr.ts";
import { contains, only } from "../../../lib/ip/ranges.ts";
import { parseRuleset } from "../../../lib/ruleset/parse.ts";
import { nodeFacts } from "../../support/node-facts.ts";

const NODE = "198.51.100.10";
export const POD = "10.244.0.5";

export const address = (text) => parseAddress(text).value;

export function kernelWith({ planes = [], ...description }) {
  const { network, netfilter } = nodeFacts(description);
  return kernelOf(network, parseRuleset(netfilter).tables, planes);
}

/** TCP to every port: from 203.0.113.0/24 through eth0, or with `device: undefined` from the node itself. */
export function packets({ to = NODE, from = "203.0.113.0/24", ...others } = {}) {
  const [source, destination] = [addressSet([from])[4], only(address(to))];
  const flow = { port: ALL_PORTS, source, destination, sourcePort: CLIENT_PORTS, state: UNTOUCHED };
  return { family: 4, protocol: 6n, device: "eth0", flow, translates: true, keepsTrace: false, ...others };
}

export function walk(description, sent = {}) {
  return travel(kernelWith(description), packets(sent)).outcomes;
}

/** What becomes of one port's packets, such as `["forwarded to 10.244.0.5:80", "refused?"]`. A doubt shows as `?`. */
export function fatesOf(outcomes, port, source = undefined) {
  const fates = outcomes
    .filter(({ flow }) => contains(flow.port, BigInt(port)) && (!source || contains(flow.source, address(source))))
    .map(({ fate, flow: { state } }) => {
      const host = state.toAddress === undefined ? "" : formatAddress({ family: 4, value: state.toAddress });
      const target = host || state.toPort ? ` to ${host}:${state.toPort ?? port}` : "";
      return `${fate}${fate === "refused" ? "" : target}${state.doubt === undefined ? "" : "?"}`;
    });
  return [...new Set(fates)].sort();
}
