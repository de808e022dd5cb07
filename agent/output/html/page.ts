import { groupBy } from "../../../lib/group.ts";
import { counted, formatNumber } from "../../../lib/text.ts";
import { blindSpots, findingsSummary, nodePortsText, worstFirst } from "../../report/describe.ts";
import type { Finding, Report } from "../../report/model.ts";
import { fixText, type Step } from "../../report/steps.ts";
import { adviceBlocks, type SharedFix, sample, shapeOf, shareFixes } from "../advice.ts";
import { lines, type Markup, markup } from "../markup.ts";
import { containerSection } from "./containers.ts";
import { htmlDocument } from "./document.ts";
import { portMatrix } from "./matrix.ts";

export function renderHtml(report: Report): string {
  const { node } = report;
  const findings = worstFirst(report.findings);
  const anchors = new Map(findings.map((finding, index) => [finding, `finding-${index + 1}`]));
  const nodePorts = nodePortsText(report.nodePorts);
  return htmlDocument(
    `Ports of ${node.name}`,
    markup`<header>
<h1>Ports of ${node.name}</h1>
<p class="quiet">${report.collectedAt} · ${node.os} · Linux ${node.kernel} · SELinux ${node.selinux} · portscope ${report.version}</p>
${summary(report)}
</header>
<main>
${blindSection(report)}
<section id="ports">
<h2>Ports</h2>
${report.ports.length === 0 ? markup`<p>No open port was seen.</p>` : portMatrix(report, anchors)}
${nodePorts !== undefined && markup`<p class="quiet">${nodePorts}</p>`}
</section>
<section id="findings">
<h2>Findings</h2>
${findings.length === 0 && markup`<p>${report.complete ? "None." : "None in what could be seen."}</p>`}
${findingGroups(findings, anchors)}
</section>
${containerSection(report)}
</main>
<footer class="quiet">Collectors: ${report.collectors.map(({ name, status }) => `${name} ${status}`).join(" · ")}</footer>`,
  );
}

function summary({ ports, findings, complete }: Report): Markup {
  const beyond = ports.filter(({ exposure }) => exposure === "private" || exposure === "public");
  const tone = worstFirst(findings)[0]?.severity ?? (complete ? "ok" : "plain");
  return markup`<nav>
<a class="${tone}" href="#findings">${findingsSummary(findings)}</a>
<a class="plain" href="#ports">${counted(ports.length, "port")}, ${formatNumber(beyond.length)} facing a network</a>
${complete ? markup`<span class="ok">audit complete</span>` : markup`<a class="warning" href="#not-seen">audit incomplete</a>`}
</nav>`;
}

function prose(text: string): Markup[] {
  return text
    .split(/`([^`]*)`/)
    .map((part, index) => (index % 2 === 0 ? markup`${part}` : markup`<code>${part}</code>`));
}

function advice(text: string): Markup[] {
  return adviceBlocks(text).map((block) =>
    block.code ? markup`<pre>${lines(block.lines)}</pre>` : markup`<p>${block.lines.map(prose)}</p>`,
  );
}

function blindSection(report: Report): Markup | undefined {
  const spots = blindSpots(report).map(
    ({ subject, detail, deliberate }) =>
      markup`<article class="${deliberate ? "plain" : "warning"}"><h3>${subject}</h3>${advice(detail)}</article>`,
  );
  return spots.length === 0 ? undefined : markup`<section id="not-seen"><h2>Not seen</h2>${lines(spots)}</section>`;
}

function card({ findings, steps }: SharedFix, anchors: ReadonlyMap<Finding, string>): Markup {
  const statements = findings.map(
    (finding) => markup`<div id="${anchors.get(finding)}" class="finding">
<h3><span class="badge">${finding.severity}${!finding.certain && ", uncertain"}</span> ${finding.id}</h3>
<p>${finding.message}</p>
</div>`,
  );
  return markup`<article class="${findings[0].severity}">${statements}<div class="fix">${advice(fixText(steps))}</div></article>`;
}

/** Findings share a card if their fixes differ only in the entries for the policy. */
function sameButForEntries(step: Step): string {
  return step.kind === "policy" ? shapeOf(step) : fixText([step]);
}

function findingGroups(findings: readonly Finding[], anchors: ReadonlyMap<Finding, string>): Markup {
  const groups = [...groupBy(findings, ({ severity, rule }) => `${severity} ${rule}`).values()].map((group) => {
    const { shown, rest } = sample(group);
    const cards = lines(shareFixes(shown, sameButForEntries).map((shared) => card(shared, anchors)));
    if (rest.length === 0) return cards;
    const folded = rest.map((finding) => card({ findings: [finding], steps: finding.steps }, anchors));
    return markup`${cards}
<details><summary>${formatNumber(rest.length)} more of ${group[0].rule}</summary>${lines(folded)}</details>`;
  });
  return lines(groups);
}
