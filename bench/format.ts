const figure = (value, digits) => value.toLocaleString("en-US", { maximumSignificantDigits: digits });

export const milliseconds = (value) => `${figure(value, value < 10 ? 2 : 3)} ms`;
export const mebibytes = (value) => `${Math.round(value)} MiB`;
export const times = (value) => `${figure(value, 2)} ×`;

export const markingMiss = (value, target, format) => (value > target ? `**${format(value)}, missed**` : format(value));

/** A figure beside the most that it should be. */
export function againstTarget(value, target, format) {
  return `${markingMiss(value, target, format)} (≤ ${format(target)})`;
}

export function markdownTable(header, rows) {
  const line = (cells) => `| ${cells.join(" | ")} |`;
  return [line(header), `|${"---|".repeat(header.length)}`, ...rows.map(line)].join("\n");
}

/** A time, and its ratio to a baseline's, with the target for that ratio if there is one. */
export function overBaseline(time, baseline, target = undefined) {
  const ratio = time / baseline;
  return `${milliseconds(time)}: ${target === undefined ? times(ratio) : againstTarget(ratio, target, times)}`;
}
