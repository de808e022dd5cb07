// All that the rest of portscope knows of a collector. Its flags, its part of `Facts` and of a snapshot, its place in a
// scan and its metrics follow from one `defineCollector` call and one line in registry.ts.
import type { ZodType } from "zod";
import type { CollectOptions, Collector } from "./collector.ts";
import type { NodeIdentity } from "./node/identity.ts";
import type { View } from "./node/view.ts";

/** What others need to know of a registration in order to use its facts. */
interface Source<Name extends string = string, Facts = unknown> {
  readonly name: Name;
  /** Checks its part of a snapshot. Load it with `import()`, which keeps zod out of the start-up of `--audit`. */
  schema(): Promise<ZodType<Facts>>;
}

/** By collector's name. A part is missing when its collector is off or read nothing. */
export type PartsOf<Sources extends Source> = {
  [One in Sources as One["name"]]?: (One extends Source<string, infer Facts> ? Facts : never) | undefined;
};

export interface OpenContext<List extends string = never> {
  readonly options: CollectOptions;
  readonly view: View;
  readonly node: NodeIdentity;
  /** The values of its own flags. One that was not given is empty. */
  readonly lists: Readonly<Record<List, readonly string[]>>;
}

/** What a collector is given in each scan. */
export type Needed<Need extends Source> = PartsOf<Need> & {
  /** Has one of those collectors look again at some of its facts, by their ids. The scan keeps what it answers. */
  recheck<Name extends Need["name"]>(name: Name, ids: ReadonlySet<number>): PartsOf<Need>[Name & keyof PartsOf<Need>];
};

export interface Registration<
  Name extends string = string,
  Facts = unknown,
  Need extends Source = Source,
  List extends string = string,
> extends Source<Name, Facts> {
  /** Completes "Read …" in the help for `--collector.NAME`. */
  readonly subject: string;
  /** The collectors whose facts `read` is given. They run first. */
  readonly needs?: readonly Need[];
  /** Its own flags, each with its help: `ignore` becomes `--collector.NAME.ignore LIST`. */
  readonly lists?: Readonly<Record<List, string>>;
  /** It spends its time waiting for a program or a server, so such collectors run side by side. */
  readonly waits?: boolean;
  /** Called before its first reading, and never if it is off. A throw counts as a failed reading. */
  open(context: OpenContext<List>): Collector<NoInfer<Facts>, Needed<Need>>;
}

export function defineCollector<Name extends string, Facts, Need extends Source = never, List extends string = never>(
  registration: Registration<Name, Facts, Need, List>,
): Registration<Name, Facts, Need, List> {
  return registration;
}
