import { InputError } from "../../../lib/errors.ts";
import { PROTOCOLS } from "../../../lib/ip/protocol.ts";
import { painter, printable } from "../../../lib/text.ts";
import type { PortQuery } from "../../explain/page.ts";
import { defineCommand } from "../command.ts";
import { exitCodeOf } from "../exit-code.ts";
import { NODE_FLAGS, POLICY_FLAGS } from "../flags.ts";
import { auditNode, colourFor, emit } from "./common.ts";

/** `tcp/80`, Docker's `80/tcp`, or a bare number. */
export function parsePortQuery(text: string): PortQuery {
  const [, before, digits, after] = /^(?:([a-z]+)[/:])?(\d{1,5})(?:\/([a-z]+))?$/.exec(text.trim().toLowerCase()) ?? [];
  const protocol = PROTOCOLS.find((name) => name === (before ?? after));
  const port = Number(digits);
  if (!(port >= 1 && port <= 65535) || (before && after) || ((before ?? after) && protocol === undefined)) {
    throw new InputError(
      `"${printable(text)}" is no port. Write tcp/30080, udp/53 or sctp/9899, with a number from 1 to 65535; or a finding's id.`,
    );
  }
  return { protocol, port };
}

export const explain = defineCommand({
  word: "explain",
  operands: ["PORT"],
  summary: "Tell the story of one port, or of a finding's id",
  example: "explain tcp/30080",
  flags: [...POLICY_FLAGS, "output-file", "snapshot", ...NODE_FLAGS],
  async run({ settings, operands: [operand = ""] }) {
    const { explainPort } = await import("../../explain/page.ts");
    const { explainFinding } = await import("../../explain/finding.ts");
    const { RULE_NAMES } = await import("../../rules/index.ts");
    const id = operand.trim();
    const query = RULE_NAMES.includes(id.split("/")[0] ?? "") ? undefined : parsePortQuery(operand);
    const { analyzer, facts, report: grouped } = await auditNode(settings);
    const report = (await import("../../report/listing.ts")).listReport(grouped);
    const [node, paint] = [analyzer.expose(facts), painter(colourFor(settings))];
    await emit(
      settings,
      query ? explainPort(facts, node, report, query, paint) : explainFinding(facts, node, report, id, paint),
      "private-if-new",
    );
    return exitCodeOf(report, "never");
  },
});
