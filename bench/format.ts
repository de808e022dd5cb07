const figure = (value, digits) => value.toLocaleString("en-US", { maximumSignificantDigits: digits });

export const count = (value) => value.toLocaleString("en-US");
export const milliseconds = (value) => `${figure(value, value < 10 ? 2 : 3)} ms`;
export const mebibytes = (value) => `${Math.round(value)} MiB`;
export const times = (value) => `${figure(value, 2)} ×`;

/** A figure beside the most that it should be. */
export function againstTarget(value, target, format) {
  const text = format(value);
  return `${value > target ? `**${text}, missed**` : text} (≤ ${format(target)})`;
}

export function markdownTable(header, rows) {
  const line = (cells) => `| ${cells.join(" | ")} |`;
  return [line(header), `|${"---|".repeat(header.length)}`, ...rows.map(line)].join("\n");
}

/** A row of the first table: an audit and a warm scan over a baseline, and the agent's memory. */
export function targetRow(load, { baseline, audit, scan, resident }, baselineName, targets) {
  const ratio = (time, target) => `${milliseconds(time)}: ${againstTarget(time / baseline, target, times)}`;
  return [
    load,
    `${baselineName}: ${milliseconds(baseline)}`,
    ratio(audit, targets.audit),
    ratio(scan, targets.scan),
    againstTarget(resident, targets.resident, mebibytes),
  ];
}
