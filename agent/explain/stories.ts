// What happens to the packets for one address and port, as steps that a person can follow.
import { DATA_PLANES } from "../../collectors/data-planes/index.ts";
import { formatAddress, parseAddress } from "../../lib/ip/address.ts";
import type { Protocol } from "../../lib/ip/protocol.ts";
import type { Chain } from "../../lib/ruleset/model.ts";
import { admissionOf, admitsAll, createRestrictionWriter } from "../exposure/admission.ts";
import { type ListenerIndex, receivers } from "../exposure/listeners.ts";
import type { Reachability } from "../exposure/reachability.ts";
import type { Ingress } from "../exposure/topology.ts";
import { ownerName } from "../report/describe.ts";
import type { Reach } from "../report/model.ts";
import type { Flow, RulePath, Trace } from "../walk/flow.ts";
import type { Outcome } from "../walk/journey.ts";

export type StoryStep =
  | { readonly kind: "rule"; readonly place: string; readonly text: string }
  | { readonly kind: "remark"; readonly text: string };

export interface Story {
  /** Left out when the steps are the same for every source. */
  readonly from?: Pick<Reach, "sources" | "except" | "summary">;
  readonly steps: readonly StoryStep[];
  readonly ending: string;
  readonly isDelivered: boolean;
}

function placeOf({ table, name, writtenIn }: Chain): string {
  if (table.dialect === "nftables") return `nft list chain ${table.family} ${table.name} ${writtenIn ?? name}`;
  return `${table.family === "ip6" ? "ip6tables" : "iptables"}${table.dialect === "iptables-legacy" ? "-legacy" : ""} -t ${table.name}`;
}

function stepOf({ chain, rule, element }: RulePath): StoryStep {
  const policy = chain.table.dialect === "nftables" ? "policy drop" : `-P ${chain.name} DROP`;
  const text =
    rule === undefined ? policy : element === undefined ? rule.text : `${rule.text}  # finds ${element.text()}`;
  const origin = DATA_PLANES.map((plane) => plane.policyOfChain?.(chain.rules[0]?.text ?? "")).find(Boolean);
  return {
    kind: "rule",
    place: placeOf(chain),
    text: origin && !text.includes(origin) ? `${text}  # of ${origin}` : text,
  };
}

/** A rule that only sets a mark is shown without the jumps that led to it. */
function stepsOf(trace: Trace | undefined): StoryStep[] {
  if (trace === undefined) return [];
  const { cause, earlier } = trace;
  if (typeof cause === "string") return [...stepsOf(earlier), { kind: "remark", text: cause }];
  const onlyMarks =
    cause.rule?.clauses.every(({ action }) => action.kind === "set" || action.kind === "assign") ?? false;
  const jumps: StoryStep[] = [];
  for (let path = onlyMarks ? undefined : cause.caller; path !== undefined; path = path.caller)
    jumps.unshift(stepOf(path));
  return [...stepsOf(earlier), ...jumps, stepOf(cause)];
}

interface Question {
  readonly protocol: Protocol;
  readonly port: number;
  readonly address: bigint;
  readonly ingress: Ingress;
}

function endingOf(
  { flow, fate, cause }: Outcome,
  { protocol, port, address, ingress }: Question,
  listeners: ListenerIndex,
): Pick<Story, "ending" | "isDelivered"> {
  const { toAddress, toPort, doubt, translatedBy } = flow.state;
  const { family, device } = ingress;
  const host = formatAddress({ family, value: toAddress ?? address });
  const target = `${family === 6 ? `[${host}]` : host}:${toPort ?? port}`;
  const end = (isDelivered: boolean, ending: string): Pick<Story, "ending" | "isDelivered"> => ({
    isDelivered,
    ending: doubt === undefined ? ending : `${ending}, depending on ${doubt}`,
  });
  if (fate === "forwarded") return end(true, `forwarded to ${target} through ${cause}`);
  if (fate === "diverted") return end(true, "sent somewhere else");
  if (fate === "refused") return end(false, "refused");
  const owners = receivers(listeners.on(protocol, Number(toPort ?? port)), family, toAddress ?? address, device).map(
    ({ owner }) => ownerName(owner),
  );
  const where = translatedBy === undefined ? "" : ` on ${target}`;
  return owners.length === 0
    ? end(false, `refused, as no socket takes it${where}`)
    : end(true, `delivered to ${owners.join(" or ")}${where}`);
}

/** Those that are delivered come first. Several may hold for one source, where a rule chooses at random. */
export function storiesOf(
  reachability: Reachability,
  listeners: ListenerIndex,
  protocol: Protocol,
  port: number,
  reach: Reach,
): Story[] {
  const address = parseAddress(reach.address);
  const ingress = reachability.topology.ingresses.find(
    ({ family, device }) => family === address?.family && device === reach.interface,
  );
  if (address === undefined || ingress === undefined) return [];
  const told = new Map<string, { story: Story; senders: Flow[] }>();
  for (const outcome of reachability.retrace(ingress, protocol, address.value, port)) {
    const story = {
      steps: stepsOf(outcome.flow.state.trace),
      ...endingOf(outcome, { protocol, port, address: address.value, ingress }, listeners),
    };
    const key = JSON.stringify(story);
    told.set(key, { story, senders: [...(told.get(key)?.senders ?? []), outcome.flow] });
  }
  const writeRestriction = createRestrictionWriter();
  return [...told.values()]
    .map(({ story, senders }) => {
      const admission = admissionOf(senders);
      if (admitsAll(admission, ingress.plausibleSources)) return story;
      return { ...story, from: writeRestriction(ingress.family, admission, ingress.plausibleSources) };
    })
    .sort((a, b) => Number(b.isDelivered) - Number(a.isDelivered));
}
