// The comment at the top of the file: what was proved.
import { groupBy } from "../../lib/group.ts";
import { entryOf } from "../../lib/memoize.ts";
import { counted, formatNumber, listed, paragraph } from "../../lib/text.ts";
import { linkLocalLast, ownerName, portName, portRuns, sourcesText } from "../report/describe.ts";
import { plain } from "../rules/fixes/text.ts";
import type { RuleInput } from "../rules/rule.ts";
import type { IdlePort } from "./idle.ts";
import type { Effect, Proof } from "./proof.ts";
import type { WayIn } from "./routes.ts";
import { TABLE_NAME } from "./table.ts";

/** Past this many ports that fare alike, only their numbers are listed. `--output json` has every name and path. */
const MOST_NAMED = 20;
const MOST_ADDRESSES = 8;

const KIND_WORDS: Readonly<Record<Effect["kind"], string>> = {
  socket: "socket",
  nodeport: "NodePort",
  service: "external port",
  hostport: "hostPort",
  docker: "published port",
  forward: "forwarded port",
  container: "listener",
};

function sendersOf(path: WayIn): string {
  return path.sources === undefined ? "" : ` ${sourcesText(path, MOST_ADDRESSES)}`;
}

/** An address stands for every way to it, unless its own interface is not among them. */
function whereText(paths: readonly WayIn[]): string {
  return [...groupBy(paths, sendersOf)]
    .map(([senders, alike]) => {
      const places = [...groupBy(alike, ({ address }) => address)].map(([address, ways]) =>
        ways.every(({ indirect }) => indirect)
          ? `${address} by ${ways.map((way) => way.interface).join("/")}`
          : address,
      );
      return `on ${listed(linkLocalLast(places), MOST_ADDRESSES)}${senders}`;
    })
    .join("; ");
}

function nameOf(effect: Effect): string {
  const owner = ownerName(effect.owner);
  return `${portName(effect)}, ${KIND_WORDS[effect.kind]}${owner === "unknown" ? "" : ` of ${plain(owner)}`}`;
}

function namesOf(alike: readonly Effect[]): string[] {
  if (alike.length <= MOST_NAMED) return alike.map(nameOf);
  return [...groupBy(alike, ({ kind }) => kind)].map(
    ([kind, ports]) => `${counted(ports.length, KIND_WORDS[kind])}: ${portRuns(ports).join(", ")}`,
  );
}

/** Ports that fare alike share one description. */
export function effectLines(effects: readonly Effect[]): string[] {
  const ids = new Map<WayIn, number>();
  const idOf = (path: WayIn): number => entryOf(ids, path, () => ids.size);
  const byPaths = groupBy(effects, ({ paths }) => paths.map(idOf).join());
  const described = [...byPaths.values()].map((alike) => ({ where: whereText(alike[0].paths), alike }));
  return [...groupBy(described, ({ where }) => where)].flatMap(([where, groups]) => {
    const byReason = [
      ...groupBy(
        groups.flatMap(({ alike }) => alike),
        ({ reason }) => reason,
      ),
    ];
    const lines = (alike: readonly Effect[], why: string): string[] => [
      ...namesOf(alike).flatMap((name) => paragraph(name, "    ")),
      ...paragraph(`${where}. ${why}`, "        "),
    ];
    if (byReason.length <= MOST_NAMED) return byReason.flatMap(([reason, alike]) => lines(alike, reason));
    const all = byReason.flatMap(([, alike]) => alike);
    return lines(
      all,
      `Their ${formatNumber(byReason.length)} reasons are in --output json. The first: ${all[0]?.reason}`,
    );
  });
}

function idleLines(idle: readonly IdlePort[]): string[] {
  return [...groupBy(idle, ({ reason }) => reason)].flatMap(([reason, ports]) => [
    ...paragraph(portRuns(ports).join(", "), "    "),
    ...paragraph(reason, "        "),
  ]);
}

function section(title: string, effects: readonly Effect[], idle: readonly IdlePort[] = []): string[] {
  const lines = [...effectLines(effects), ...idleLines(idle)];
  return lines.length === 0 ? ["", `  ${title}: nothing.`] : ["", `  ${title}:`, ...lines];
}

const ENFORCING =
  "It drops every new TCP, UDP and SCTP connection from a neighbour that the policy does not allow, and leaves alone what only passes through. The lists below come from walking the node's rules with this table added, for every source port.";
const TRIAL =
  "This is a TRIAL: it drops nothing. It notes the answered connections that it would have dropped, and an audit reports them as firewall-would-drop. The lists below tell what the table does without --trial.";

export function headText(
  { facts, policy }: RuleInput,
  { closes, keeps, remains }: Proof,
  idle: readonly IdlePort[],
  isTrial: boolean,
): string {
  const lines = [
    ...paragraph(
      `Written by portscope firewall for ${plain(facts.node.name)}, from the policy with the hash ${policy.hash}.`,
      "  ",
    ),
    ...paragraph(isTrial ? TRIAL : ENFORCING, "  "),
    "",
    "  Load or replace it:  nft -f FILE",
    `  Remove it:           nft delete table ${TABLE_NAME}`,
    ...section(
      "Closes",
      closes,
      idle.filter((port) => port.closes),
    ),
    ...section(
      "Stays open",
      keeps,
      idle.filter((port) => !port.closes),
    ),
    ...section("Cannot close", remains),
  ];
  return `${lines.map((line) => `#${line.slice(1)}`).join("\n")}\n`;
}
