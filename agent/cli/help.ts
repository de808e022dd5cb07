import yargs, { type Argv } from "yargs";
import { paragraph } from "../../lib/text.ts";
import { type Command, flagsOf, usageOf } from "./command.ts";
import { AGENT } from "./commands/agent.ts";
import { AUDIT } from "./commands/audit.ts";
import { ALL_FLAGS, NAMED_COMMANDS } from "./commands/index.ts";
import type { Flag } from "./flags.ts";
import { PARSER_CONFIGURATION } from "./parse.ts";

const VARIABLES = "Every flag is also a variable: --output-file is PORTSCOPE_OUTPUT_FILE.";
const EXIT_CODES = `Exit codes of an audit:
  0  Complete, and no finding at or above --fail-on
  1  A certain finding at or above --fail-on
  2  Bad usage, bad input or an internal error
  3  No such finding, but an uncertain one, or an incomplete audit`;

function program(args: readonly string[] = []): Argv {
  return yargs(args)
    .scriptName("portscope")
    .locale("en")
    .parserConfiguration(PARSER_CONFIGURATION)
    .exitProcess(false)
    .wrap(null);
}

/** The flags that any of these commands takes. */
function flagsTakenBy(...commands: readonly Command[]): [string, Flag][] {
  const names = commands.flatMap(flagsOf);
  return [...ALL_FLAGS].filter(([name]) => names.includes(name));
}

function describeFlag(name: string, flag: Flag, command: Command | undefined): string {
  const { kind, summary, fallback } = flag;
  const choices = (name === "output" && command?.formats) || flag.choices;
  if (choices) return `${summary}: ${choices.map((c) => (c === fallback ? `${c} (default)` : c)).join(", ")}`;
  return fallback === undefined || kind === "switch" ? summary : `${summary} (default ${fallback})`;
}

function introduction(command: Command | undefined): string {
  if (command) {
    return `Usage: ${usageOf(command)} [flags]\n\n${command.summary}.\n\nExample:\n  portscope ${command.example}`;
  }
  const width = Math.max(...NAMED_COMMANDS.map((named) => usageOf(named).length)) + 2;
  const line = (usage: string, { summary }: Command): string => `  ${usage.padEnd(width)}${summary}`;
  return [
    "Which ports does this node accept, on which addresses and from whom, and was that intended?",
    "\nUsage:",
    line("portscope --audit", AUDIT),
    line("portscope", AGENT),
    ...NAMED_COMMANDS.map((named) => line(usageOf(named), named)),
    "\nExamples:",
    `  sudo portscope ${AUDIT.example}`,
    `  sudo portscope ${AGENT.example}`,
    "  portscope explain --help",
  ].join("\n");
}

export async function helpText(command: Command | undefined): Promise<string> {
  const help = program()
    .usage(introduction(command))
    .epilogue(command ? VARIABLES : `${VARIABLES}\n\n${EXIT_CODES}`)
    .help(false)
    .version(false);
  for (const [name, flag] of command ? flagsTakenBy(command) : ALL_FLAGS) {
    help.option(name, { group: `${flag.group}:`, describe: describeFlag(name, flag, command) });
  }
  help.option("help", { group: "About:", describe: "Show this, or a command's own help (also -h)" });
  help.option("version", { group: "About:", describe: "Show the version" });
  // yargs' own wrapping cuts words in two when it is loaded as a module.
  const wrapped = (_line: string, flag: string, text: string): string => paragraph(text, flag).join("\n");
  return `${(await help.getHelp()).replace(/^( {2}--\S+ +)(.*)$/gm, wrapped)}\n`;
}

function withFlags(argv: Argv, flags: readonly [string, Flag][]): Argv {
  for (const [name, { kind, summary, choices, fallback }] of flags) {
    // A switch that is on already is of use only as --no-NAME.
    const isNegated = kind === "switch" && fallback === "true";
    argv.option(isNegated ? `no-${name}` : name, {
      type: kind === "switch" ? "boolean" : "string",
      describe: isNegated ? `Do not ${summary[0]?.toLowerCase()}${summary.slice(1)}` : summary,
      ...(choices && { choices }),
    });
  }
  return argv;
}

/** What may stand in place of the last of `words`, which begin with the program's name. */
export async function completions(words: readonly string[]): Promise<readonly string[]> {
  const previous = [...ALL_FLAGS].find(([name]) => words.at(-2) === `--${name}`)?.[1];
  // When there are no candidates, the shell completes file names.
  if (previous && previous.kind !== "switch" && !previous.choices) return [];
  const named = NAMED_COMMANDS.find(({ word = "" }) => words.slice(1, -1).includes(word));
  if (named?.operands.length && !words.at(-1)?.startsWith("-") && !previous?.choices) return [];

  const argv = withFlags(program(), named ? flagsTakenBy(named) : flagsTakenBy(AUDIT, AGENT));
  if (!named) for (const { word = "", summary } of NAMED_COMMANDS) argv.command(word, summary);
  return [...new Set(await argv.getCompletion(words.slice(1)))];
}
