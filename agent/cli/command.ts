import type { OutputFormat } from "../output/render.ts";
import type { Flag, FlagName } from "./flags.ts";
import type { FlagValues } from "./given.ts";
import type { Settings } from "./settings.ts";

/** What a command is run with. */
export interface Call<Own extends string = string, Format extends OutputFormat = OutputFormat> {
  readonly settings: Settings & { readonly output: Format };
  readonly operands: readonly string[];
  /** The values of the command's `ownFlags`. */
  readonly flags: FlagValues<Own>;
}

/**
 * Every command's module is loaded at each start, for its flags. So it imports what does the work inside `run`, and
 * no command pays for another's libraries.
 */
export interface Command<Own extends string = string, Format extends OutputFormat = OutputFormat> {
  /** The word that chooses it. The agent has none, and the audit is chosen by a flag. */
  readonly word?: string;
  /** As in its usage: `FILE` is one, `FILE...` one or more, and `[FILE]...` any number. */
  readonly operands: readonly string[];
  readonly summary: string;
  readonly example: string;
  /** Those that it takes of the flags in flags.ts, whose values are in `settings`. */
  readonly flags: readonly FlagName[];
  readonly ownFlags?: Readonly<Record<Own, Omit<Flag, "group">>>;
  /** The values of `--output` that it takes, if not all. */
  readonly formats?: readonly Format[];
  /** Gives the exit code. */
  run(call: Call<Own, Format>): Promise<number>;
}

/** Lets `run` see the names of the command's own flags and formats as types. */
export function defineCommand<Own extends string = never, Format extends OutputFormat = OutputFormat>(
  command: Command<Own, Format>,
): Command {
  return command;
}

export function usageOf({ word, operands }: Command): string {
  return ["portscope", ...(word === undefined ? [] : [word]), ...operands].join(" ");
}

/** Every command takes the logging flags, so that one set of them can be handed to any. */
export function flagsOf({ flags, ownFlags = {} }: Command): readonly string[] {
  return [...flags, ...Object.keys(ownFlags), "log.level", "log.format"];
}
