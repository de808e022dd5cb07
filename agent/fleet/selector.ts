import type { ValueType } from "../../lib/input/values.ts";

/** One term of `--prometheus.selector`. */
export interface Matcher {
  readonly label: string;
  /** As PromQL. */
  readonly text: string;
}

const MATCHER =
  /\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=(?!~))\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"'{},=]+)\s*(?:,|$)/gy;

/** PromQL's matchers. The braces are optional, and so are the quotes, which a shell takes away. */
export const matchers: ValueType<Matcher[]> = {
  expected: 'label matchers, such as cluster="prod"',
  read(given) {
    const list = given
      .trim()
      .replace(/^\{(.*)\}$/s, "$1")
      .trim();
    const found = [...list.matchAll(MATCHER)];
    if (found.length === 0 || found.map(([whole]) => whole).join("") !== list) return undefined;
    return found.map(([, label = "", operator, value = ""]) => ({
      label,
      text: `${label}${operator}${/^["']/.test(value) ? value : JSON.stringify(value)}`,
    }));
  },
};
