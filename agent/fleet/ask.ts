import type { Naming } from "./node-names.ts";
import { type Prometheus, query, type Series } from "./prometheus.ts";
import type { Matcher } from "./selector.ts";

/** In an expression, `$target` stands for the labels that say whose series it is. */
export type Ask = (expression: string, secondsEarlier?: number) => Promise<readonly Series[]>;

interface QueryContext {
  readonly time: number;
  /** The server's warnings are added to it. */
  readonly warnings: Set<string>;
  readonly selector?: readonly Matcher[];
  readonly naming?: Naming;
}

/** Every metric that `fleet` reads, and the brace that opens its own matchers. */
const METRIC = /\b(portscope_\w+|kube_node_info|up)\b(\{)?/g;

/** Evaluates each query at one instant, over the series that match the selector. */
export function askAt(server: Prometheus, { time, warnings, selector = [], naming }: QueryContext): Ask {
  const matchers = selector.map(({ text }) => text).join(",");
  const select = (all: string, metric: string, brace?: string): string =>
    matchers === "" ? all : `${metric}{${matchers}${brace ? "," : "}"}`;
  const target = ["node", "instance", ...(naming?.labels ?? [])].join(", ");
  return async (expression, secondsEarlier = 0) => {
    // Neither a label's name nor a matcher's value may be taken for a part of the expression.
    const scoped = expression.split("$target").map((part) => part.replace(METRIC, select));
    const answer = await query(server, scoped.join(target), time - secondsEarlier);
    for (const warning of answer.warnings) warnings.add(warning);
    return naming ? answer.series.map(naming.named) : answer.series;
  };
}
