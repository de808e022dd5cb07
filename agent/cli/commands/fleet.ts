import { existsSync } from "node:fs";
import { InputError } from "../../../lib/errors.ts";
import { interval, oneOf, type ValueType } from "../../../lib/input/values.ts";
import { PROTOCOLS } from "../../../lib/ip/protocol.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { header } from "../../fleet/headers.ts";
import type { PortFilter } from "../../fleet/ports.ts";
import { matchers } from "../../fleet/selector.ts";
import { complain } from "../../output/write.ts";
import { defineCommand } from "../command.ts";
import { exitCodeOf } from "../exit-code.ts";
import { CLIENT_FLAGS, OUTPUT_FLAGS, POLICY_FLAGS } from "../flags.ts";
import type { Settings } from "../settings.ts";
import { colourFor, emit } from "./common.ts";

const VIEWS = ["findings", "ports"] as const;

const portFilter: ValueType<PortFilter> = {
  expected: "a port or a range, such as 30443, udp/53 or 30000-32767",
  read(text) {
    const [, before, low, high = low, after] =
      /^(?:([a-z]+)[/:])?(\d+)(?:-(\d+))?(?:\/([a-z]+))?$/.exec(text.toLowerCase()) ?? [];
    const [protocol, port, end] = [before ?? after, Number(low), Number(high)];
    const isProtocol = protocol === undefined || (!(before && after) && PROTOCOLS.some((name) => name === protocol));
    return isProtocol && port >= 1 && port <= end && end <= 65535
      ? { protocol, port, portEnd: end > port ? end : undefined }
      : undefined;
  },
};

async function fromFiles(
  { policy }: Settings,
  operands: readonly string[],
  filters?: readonly PortFilter[],
): Promise<Fleet> {
  const { loadPolicy } = await import("../../audit/load-policy.ts");
  const { surveyFiles } = await import("../../fleet/from-files.ts");
  const { readingFiles } = await import("../many-files.ts");
  const isPolicyGiven = policy.file !== undefined || policy.nodePortScope !== undefined;
  const query = { policy: await loadPolicy(policy), isPolicyGiven, filters };
  return surveyFiles(operands, query, readingFiles({ name: "fleet", query }));
}

export const fleet = defineCommand({
  word: "fleet",
  operands: ["[FILE|DIR]..."],
  summary: "Show many nodes' findings, ports or changes",
  example: "fleet --prometheus.url http://localhost:9090",
  flags: [
    "prometheus.url",
    "prometheus.bearer-token-file",
    "tls.ca-file",
    ...CLIENT_FLAGS,
    ...POLICY_FLAGS,
    ...OUTPUT_FLAGS,
    "fail-on",
  ],
  ownFlags: {
    view: { kind: "value", summary: "What to show; ports is the matrix", fallback: "findings", choices: VIEWS },
    port: { kind: "list", summary: "The matrix, for these ports alone, as in 30443,udp/53" },
    since: { kind: "value", summary: "What opened, closed or widened in this time, as in 12h" },
    "prometheus.selector": { kind: "list", summary: 'Only these series, as in cluster="prod"' },
    "prometheus.header": { kind: "list", summary: "A header to send to Prometheus, as in X-Scope-OrgID:prod" },
  },
  formats: ["table", "json", "csv", "markdown", "html"],
  async run({ settings, operands, flags }) {
    const { prometheusUrl: url, prometheusTokenFile: bearerTokenFile, caFile, certFile, keyFile, output } = settings;
    const filters = flags.list("port", portFilter);
    const sinceMs = flags.optional("since", interval);
    const selector = flags.optional("prometheus.selector", matchers) ?? [];
    const headers = flags.list("prometheus.header", header);
    // Without quotes, the token of `Authorization:Bearer TOKEN` is an operand, which a later message would name.
    if (headers && !operands.every((path) => existsSync(path)))
      throw new InputError(
        "An argument is no file or folder. If it is part of --prometheus.header, put that in quotes.",
      );
    const isMatrix = flags.value("view", oneOf(VIEWS)) === "ports" || filters !== undefined || output === "html";
    const name = sinceMs !== undefined ? "history" : isMatrix ? "ports" : "findings";
    if (name === "history" && operands.length > 0)
      throw new InputError("--since asks Prometheus. To compare files, use portscope diff.");
    if (name === "history" && output === "html")
      throw new InputError("--since has no html output. Use --output table, json, csv or markdown.");

    let surveyed: Fleet;
    if (operands.length > 0) {
      if (selector.length > 0) complain("--prometheus.selector has no effect on files.");
      surveyed = await fromFiles(settings, operands, filters);
    } else {
      if (url === undefined)
        throw new InputError(
          `--prometheus.url is missing, as in: portscope ${fleet.example}. Or name files or folders.`,
        );
      if (settings.policy.file !== undefined)
        complain("--policy has no effect on what Prometheus has: each agent judges by its own.");
      const { surveyPrometheus } = await import("../../fleet/from-prometheus.ts");
      surveyed = await surveyPrometheus(
        { url, bearerTokenFile, caFile, certFile, keyFile, headers: Object.fromEntries(headers ?? []) },
        { withPorts: name === "ports", filters, sinceMs, selector },
      );
    }
    const { renderFleet } = await import("../../fleet/render.ts");
    await emit(settings, renderFleet(surveyed, output, colourFor(settings), { name, filters }));
    return exitCodeOf({ complete: surveyed.complete, findings: surveyed.grades }, settings.failOn);
  },
});
