import escapeHtml from "escape-html";
import { printable } from "../../lib/text.ts";

/** HTML or XML that is safe as it stands. */
export interface Markup {
  readonly source: string;
}

type Content = Markup | string | number | false | undefined | readonly Content[];

function sourceOf(content: Content): string {
  if (content === undefined || content === false) return "";
  if (typeof content === "object") return "source" in content ? content.source : content.map(sourceOf).join("");
  return escapeHtml(printable(String(content)));
}

/** A template that escapes whatever is put into it, other than markup. So escaping cannot be forgotten. */
export function markup(literals: TemplateStringsArray, ...contents: readonly Content[]): Markup {
  return { source: literals.map((literal, index) => literal + sourceOf(contents[index])).join("") };
}

export function lines(contents: readonly Content[]): Markup {
  return { source: contents.map(sourceOf).join("\n") };
}
