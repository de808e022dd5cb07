// The matrix as one page that loads nothing.
import { counted, shorten } from "../../lib/text.ts";
import { htmlDocument, PORT_FILTERS } from "../output/html/document.ts";
import { lines, type Markup, markup } from "../output/markup.ts";
import { worstFirst } from "../report/describe.ts";
import type { Fleet } from "./fleet.ts";
import { MARKS, type Matrix, markOf, matrixOf, type NodeGroup, termsOf } from "./matrix.ts";
import { absences, coverageText, fewNodesText, nodesText, noticesOf, outcomeText, timeText } from "./notices.ts";
import type { PortFilter } from "./ports.ts";

/** With more, the approvals would be off a laptop's screen. */
const MOST_COLUMNS = 16;
/** Past this many columns, their names are written upwards. */
const MOST_LEVEL_NAMES = 5;
const LONGEST_NAME = 20;
const NODES_UNFOLDED = 8;
const TONES = { ok: "ok", draft: "info", unexpected: "critical" } as const;

function nodeList(nodes: readonly string[]): Markup {
  if (nodes.length <= NODES_UNFOLDED) return markup`<p>${nodes.join(", ")}</p>`;
  return markup`<details><summary>${fewNodesText(nodes)}</summary><p>${nodes.join(", ")}</p></details>`;
}

function headCell({ letter, nodes, isOdd, note }: NodeGroup): Markup {
  const [first = ""] = nodes;
  const host = first.length > LONGEST_NAME ? first.replace(/\..*/, "") : first;
  const subject = nodes.length === 1 ? shorten(host, LONGEST_NAME) : counted(nodes.length, "node");
  return markup`<th scope="col" class="address${isOdd && " odd"}" title="${lines([nodesText(nodes), note])}"><span class="name">${isOdd && markup`<span class="badge warning">odd</span> `}${subject}</span><br><a href="#nodes-${letter}">${letter}</a></th>`;
}

function bodyRow(row: Matrix["rows"][number], columns: readonly NodeGroup[]): Markup {
  const { owner, status, reason, approver, expires, source } = termsOf(row);
  const rowTone = TONES[status];
  const cells = columns.map((column, index) => {
    const count = row.counts[index] ?? 0;
    const tone = count > 0 ? rowTone : column.isPartial ? "unknown" : "blocked";
    return markup`<td class="mark ${tone}${column.isOdd && " odd"}">${markOf(count, column)}</td>`;
  });
  return markup`<tr${row.expected && markup` data-expected`}><th scope="row" title="${nodesText(row.nodes)}">${row.name}</th><td><span class="badge ${rowTone}">${status}</span></td><td>${row.kind}</td><td class="owner">${owner}</td><td>${row.exposure}</td>${cells}<td class="reason${!row.approval && " quiet"}" title="${source}">${reason}</td><td class="approver">${approver}</td><td>${expires}</td></tr>`;
}

function grid({ columns, rows }: Matrix): Markup {
  const titles = (names: readonly string[]): Markup[] => names.map((name) => markup`<th scope="col">${name}</th>`);
  return markup`<div class="tools">
${PORT_FILTERS}
<span class="legend"><b class="ok">${MARKS.all}</b> open, as expected <b class="critical">${MARKS.all}</b> open, unexpected <b class="blocked">${MARKS.none}</b> not open <b class="unknown">${MARKS.unseen}</b> not seen</span>
</div>
<div class="scroll"><table class="fleet${columns.length > MOST_LEVEL_NAMES && " crowded"}">
<thead><tr>${titles(["Port", "Status", "Kind", "Owner", "Exposure"])}${columns.map(headCell)}${titles(["Reason", "Approver", "Expires"])}</tr></thead>
<tbody>
${lines(rows.map((row) => bodyRow(row, columns)))}
</tbody>
</table></div>`;
}

function columnEntry({ letter, nodes, isOdd, note }: NodeGroup): Markup {
  return markup`<dt id="nodes-${letter}">${letter}${isOdd && markup` <span class="badge warning">odd</span>`}</dt><dd>${nodeList(nodes)}${note !== "" && markup`<small>${note}</small>`}</dd>`;
}

export function matrixHtml(fleet: Fleet, filters: readonly PortFilter[] | undefined): string {
  const matrix = matrixOf(fleet, MOST_COLUMNS);
  const notices = noticesOf(fleet).map(
    (notice) =>
      markup`<article class="warning"><h3>${notice.title}</h3>${notice.lines.map((line) => markup`<p>${line}</p>`)}</article>`,
  );
  const findings = fleet.findings.map(
    ({ id, severity, certain, nodes }) =>
      markup`<article class="${severity}"><h3><span class="badge">${severity}${!certain && ", uncertain"}</span> ${id}</h3>${nodeList(nodes)}</article>`,
  );
  const tone = worstFirst(fleet.findings)[0]?.severity ?? (fleet.complete ? "ok" : "plain");
  return htmlDocument(
    "Ports of the fleet",
    markup`<header>
<h1>Ports of the fleet</h1>
<p class="quiet">${timeText(fleet)}</p>
<nav>
<a class="${tone}" href="#findings">${outcomeText(fleet)}</a>
<a class="${fleet.complete ? "ok" : "warning"}" href="#nodes">${coverageText(fleet)}${!fleet.complete && ", answer partial"}</a>
</nav>
</header>
<main>
${lines(notices)}
<section id="ports">
<h2>Ports</h2>
${matrix.rows.length > 0 ? grid(matrix) : !filters && markup`<p>No open port was seen.</p>`}
${absences(fleet, filters).map((line) => markup`<p>${line}</p>`)}
</section>
<section id="nodes"><h2>Nodes</h2><dl class="columns">${lines(matrix.columns.map(columnEntry))}</dl></section>
${findings.length > 0 && markup`<section id="findings"><h2>Findings</h2>${lines(findings)}</section>`}
</main>`,
  );
}
