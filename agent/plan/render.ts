import { groupBy } from "../../lib/group.ts";
import { renderJson } from "../../lib/json.ts";
import { counted, listed, type Paint, paragraph, printable, sections } from "../../lib/text.ts";
import { clientsText } from "../exposure/clients.ts";
import { CHANGE_MARKS, changeJson, describe } from "../output/diff.ts";
import { findingTitle } from "../output/severity.ts";
import { portName, portRuns } from "../report/describe.ts";
import type { Finding } from "../report/model.ts";
import { cutsOff, type Forecast, type PlannedChange } from "./forecast.ts";

/** Of one kind. JSON has them all. */
const MOST_SHOWN = 20;

export function forecastJson({ changes, ...rest }: Forecast): string {
  const listedChanges = changes.map((change) => {
    const { clients, cutsApproved } = change;
    return { ...changeJson(change), cutsApproved, clients };
  });
  return renderJson({ schemaVersion: 1, ...rest, changes: listedChanges });
}

function changeLines(changes: readonly PlannedChange[], paint: Paint): string[] {
  return [...groupBy(changes, ({ type }) => type)].flatMap(([type, all]) => {
    const [mark, style] = CHANGE_MARKS[type];
    const rest = all.slice(MOST_SHOWN).map(({ port }) => port);
    const more = rest.length === 0 ? [] : [`and ${counted(rest.length, "more port")}: ${listed(portRuns(rest), 5)}`];
    return [...all.slice(0, MOST_SHOWN).map(describe), ...more].flatMap((text) =>
      paragraph(text, `${mark} `).map((line) => paint(style, line)),
    );
  });
}

function cutOffLines(changes: readonly PlannedChange[]): string[] {
  const inUse = changes.filter(({ clients }) => clients.length > 0);
  const approved = changes.filter(({ cutsApproved }) => cutsApproved).map(({ port }) => port);
  return [
    ...inUse.flatMap(({ port, clients }) => paragraph(`${portName(port)}: ${clientsText(clients)}`, "  ")),
    ...(approved.length === 0
      ? []
      : paragraph(listed(portRuns(approved), MOST_SHOWN), "  Approved, and losing reach: ")),
  ];
}

function findingLines(findings: readonly Finding[], paint: Paint, hasMessage: boolean): string[] {
  const rest = findings.length - MOST_SHOWN;
  return [
    ...findings
      .slice(0, MOST_SHOWN)
      .flatMap((one) => [
        `  ${findingTitle(one, one.id, paint)}`,
        ...(hasMessage ? paragraph(one.message, "    ") : []),
      ]),
    ...(rest > 0 ? [`  and ${counted(rest, "more finding")}`] : []),
  ];
}

export function forecastTable(forecast: Forecast, paint: Paint): string {
  const { node, collectedAt, changes, findings, resolved, complete, notSeen, unreadClients } = forecast;
  const titled = (title: string, lines: readonly string[]): string[] =>
    lines.length === 0 ? [] : [paint("bold", title), ...lines];
  const total = changes.length === 0 ? "No change" : counted(changes.length, "change");
  const cut = changes.filter(cutsOff).length;
  const summary = [
    complete
      ? `${total} on ${node}, as it was at ${collectedAt}.`
      : `INCOMPLETE: ${total.toLowerCase()} could be told on ${node}.`,
    cut > 0 && `It cuts off ${counted(cut, "port")}, approved or in use.`,
    unreadClients,
    "Nothing was changed.",
  ];
  // A tool's own message keeps its lines, and the marks under them.
  const reasons = notSeen.flatMap((reason) =>
    reason.includes("\n") ? reason.split("\n").map((line) => `  ${printable(line)}`) : paragraph(reason, "  "),
  );
  return sections([
    changeLines(changes, paint),
    titled("CUT OFF", cutOffLines(changes)),
    titled("NEW OR WORSE", findingLines(findings, paint, true)),
    titled("RESOLVED", findingLines(resolved, paint, false)),
    titled("NOT SEEN", reasons),
    paragraph(summary.filter(Boolean).join(" ")),
  ]);
}
