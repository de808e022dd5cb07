import { PAGE_WIDTH, type Paint, printable, type Style, shorten, wrap } from "./text.ts";

export interface Cell {
  readonly text: string;
  readonly style?: Style | undefined;
}

export interface Column {
  readonly title: string;
  /** A longer cell wraps. The last column takes whatever is left of the page. */
  readonly maxWidth?: number;
}

const GAP = "  ";

/** Aligns rows under a header, within the page's width. */
export function columns(layout: readonly Column[], rows: readonly (readonly Cell[])[], paint: Paint): string[] {
  const header = layout.map(({ title }): Cell => ({ text: title, style: "bold" }));
  const table = [header, ...rows].map((row) => row.map((cell) => ({ ...cell, text: printable(cell.text) })));
  const widths = layout.slice(0, -1).map(({ maxWidth = PAGE_WIDTH }, index) => {
    const widest = table.reduce((width, row) => Math.max(width, row[index]?.text.length ?? 0), 0);
    return Math.min(widest, maxWidth);
  });
  widths.push(widths.reduce((left, width) => left - width - GAP.length, PAGE_WIDTH));

  return table.flatMap((row) => {
    const cells = row.map(({ text, style }, index) => {
      const width = widths[index] ?? 0;
      const lines = text.length <= width ? [text] : wrap(text, width).map((line) => shorten(line, width));
      return { style, width, lines };
    });
    return Array.from({ length: Math.max(...cells.map(({ lines }) => lines.length)) }, (_, lineNumber) =>
      cells
        .map(({ style, width, lines }) => {
          const text = lines[lineNumber] ?? "";
          return paint(style, text) + " ".repeat(width - text.length);
        })
        .join(GAP)
        .trimEnd(),
    );
  });
}
