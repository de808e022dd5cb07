import { Parser } from "yargs/helpers";
import { wordWithoutCredentials } from "../../lib/credentials.ts";
import { InputError } from "../../lib/errors.ts";
import { nearest } from "../../lib/input/nearest.ts";
import { onOrOff } from "../../lib/input/values.ts";
import { type Call, type Command, flagsOf, usageOf } from "./command.ts";
import { AGENT } from "./commands/agent.ts";
import { AUDIT } from "./commands/audit.ts";
import { ALL_FLAGS, NAMED_COMMANDS } from "./commands/index.ts";
import { type Environment, type FlagValues, flagValues, fromEnvironment, type Given, readValue } from "./given.ts";
import { resolveSettings } from "./resolve.ts";

export type Invocation =
  | { readonly action: "help"; readonly command?: Command | undefined }
  | { readonly action: "version" }
  | { readonly action: "complete"; readonly words: readonly string[] }
  | (Call & {
      readonly action: "run";
      readonly command: Command;
      readonly inputs: readonly string[];
      readonly warnings: readonly string[];
    });

// yargs' parser splits the arguments, and yargs proper, which is slow to load, only lays out help and completion. Its
// validation stays unused: it cannot name the variable that a bad value came from, or suggest the flag that was meant.
export const PARSER_CONFIGURATION = {
  "camel-case-expansion": false,
  "dot-notation": false,
  "parse-numbers": false,
  "parse-positional-numbers": false,
};

const REQUESTS = ["--help", "-h", "--version"];
const INPUT_FLAG = /^(policy|snapshot|kubeconfig|(?!output-).*[.-]file)$/;
const FLAG_NAMES = [...ALL_FLAGS.keys()];
const kindOf = (name: string) => ALL_FLAGS.get(name)?.kind ?? "value";
const SWITCHES = FLAG_NAMES.filter((name) => kindOf(name) === "switch");

function unknown(what: string, word: string, known: readonly string[]): InputError {
  const suggestion = nearest(word, known);
  const hint = suggestion === undefined ? "See portscope --help." : `Did you mean ${suggestion}?`;
  return new InputError(`Unknown ${what} ${wordWithoutCredentials(word)}. ${hint}`);
}

/** Refuses an unknown flag, and a switch's value that yargs would take for false, as it takes all but "true". */
function checkFlag(argument: string): string {
  if (!argument.startsWith("-") || /^-($|\d)/.test(argument) || REQUESTS.includes(argument)) return argument;
  const [flag = "", ...rest] = argument.split("=");
  const negations = SWITCHES.map((name) => `--no-${name}`);
  const isNegated = negations.includes(flag);
  const name = flag.slice(isNegated ? "--no-".length : "--".length);
  if (!flag.startsWith("--") || !ALL_FLAGS.has(name)) {
    // Its value may follow after a space or a colon, where one string was given for two.
    throw unknown("flag", flag.replace(/[\s:].*/s, " …"), [
      ...FLAG_NAMES.map((known) => `--${known}`),
      ...negations,
      "--help",
      "--version",
    ]);
  }
  if (kindOf(name) !== "switch") return argument;
  const isOn = rest.length === 0 || readValue({ text: rest.join("="), source: flag }, onOrOff);
  return rest.length === 0 ? argument : `--${name}=${isOn !== isNegated}`;
}

/** The shell splits a bare URL at a space in its password. Each piece would be quoted as a flag, a command or a file. */
function checkUrlsAreWhole(args: readonly string[]): void {
  let followsUrl = false;
  for (const argument of args) {
    const isUrl = argument.includes("://");
    if (ALL_FLAGS.has(/^--([^=]+)/.exec(argument)?.[1] ?? "")) followsUrl = false;
    if (followsUrl && !isUrl && argument.includes("@")) {
      throw new InputError("A URL seems to be split at a space in its password. Quote it, or write the space as %20.");
    }
    followsUrl ||= isUrl;
  }
}

/** As in `--prometheus.header Authorization:Bearer TOKEN`, where the token would be taken for a file. */
function checkHeadersAreWhole(args: readonly string[]): void {
  for (const [index, argument] of args.entries()) {
    const flag = /^--[\w.]+\.header(?==|$)/.exec(argument)?.[0];
    const next = flag && args[index + (argument === flag ? 2 : 1)];
    if (next && !next.startsWith("--") && next !== "-h" && !NAMED_COMMANDS.some(({ word }) => word === next)) {
      throw new InputError(`${flag} seems to be split at a space. Put its value in quotes.`);
    }
  }
}

/** The files that a command's flags name for it to read. */
function inputsOf(flags: readonly string[], values: FlagValues<string>): string[] {
  return flags.filter((name) => INPUT_FLAG.test(name)).flatMap((name) => values.text(name) ?? []);
}

/** yargs takes a bare `-` for an operand, even where a flag needs a value. */
function withDashesJoined(args: readonly string[]): string[] {
  const takesDash = (at: number): boolean =>
    args[at + 1] === "-" &&
    /^--[^=]+$/.test(args[at] ?? "") &&
    ALL_FLAGS.get(args[at]?.slice(2) ?? "")?.kind === "value";
  return args.flatMap((argument, at) => (takesDash(at) ? `${argument}=-` : takesDash(at - 1) ? [] : argument));
}

function splitArguments(args: readonly string[]): { words: string[]; flags: Map<string, Given>; policies: number } {
  const parsed = Parser(withDashesJoined(args.map(checkFlag)), {
    boolean: [...SWITCHES, "help", "h", "version"],
    string: FLAG_NAMES.filter((name) => !SWITCHES.includes(name)),
    configuration: PARSER_CONFIGURATION,
  });
  const flags = new Map<string, Given>();
  for (const [name, value] of Object.entries(parsed)) {
    if (name === "_" || REQUESTS.includes(`--${name}`) || name === "h") continue;
    if (!ALL_FLAGS.has(name)) throw new InputError(`Unknown flag -${name}. See portscope --help.`);
    const texts = [value].flat().map(String);
    flags.set(name, { text: (kindOf(name) === "list" ? texts : texts.slice(-1)).join(), source: `--${name}` });
  }
  return { words: parsed._.map(String), flags, policies: [parsed.policy].flat().length };
}

function namedCommand(word: string): Command {
  const command = NAMED_COMMANDS.find((candidate) => candidate.word === word);
  if (command) return command;
  throw unknown("command", word, [...NAMED_COMMANDS.flatMap((known) => known.word ?? []), "--audit", "--version"]);
}

function checkUsage(command: Command, operands: readonly string[], flags: ReadonlyMap<string, Given>): void {
  for (const [name, { text, source }] of flags) {
    if (text === "" && name !== "web.listen-address") throw new InputError(`${source} needs a value.`);
  }
  const missing = command.operands.filter((name) => !name.startsWith("["))[operands.length]?.replace("...", "");
  const extra = command.operands.at(-1)?.endsWith("...") ? undefined : operands[command.operands.length];
  if (missing === undefined && extra === undefined) return;
  const problem =
    missing === undefined ? `Unexpected argument ${wordWithoutCredentials(extra ?? "")}` : `${missing} is missing`;
  throw new InputError(`${problem}. Usage: ${usageOf(command)}, as in: portscope ${command.example}`);
}

function checkFormat({ word, formats }: Command, format: string): void {
  if (formats === undefined || formats.some((known) => known === format)) return;
  const choices = formats.join(", ").replace(/, (?=[^,]*$)/, " or ");
  throw new InputError(`${word} has no ${format} output. Use --output ${choices}.`);
}

export function parseCommandLine(args: readonly string[], environment: Environment): Invocation {
  if (args[0] === "--get-yargs-completions") return { action: "complete", words: args.slice(1) };
  checkUrlsAreWhole(args);
  checkHeadersAreWhole(args);
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  const options = args.slice(0, end);
  const { words, flags, policies } = splitArguments(options);
  const [word, ...operands] = [...words, ...args.slice(end + 1)];

  if (options.includes("--version")) return { action: "version" };
  if (word === "help" || options.includes("--help") || options.includes("-h")) {
    const topic = word === "help" ? operands[0] : word;
    return { action: "help", command: topic === undefined ? undefined : namedCommand(topic) };
  }

  const lookUp = (name: string): Given | undefined =>
    flags.get(name) ?? fromEnvironment(name, kindOf(name), environment);
  function isAudit(): boolean {
    const audit = lookUp("audit");
    return audit ? readValue(audit, onOrOff) : lookUp("snapshot") !== undefined;
  }
  const command = word === undefined ? (isAudit() ? AUDIT : AGENT) : namedCommand(word);
  checkUsage(command, operands, flags);

  const taken = flagsOf(command);
  const title = word ?? (command === AUDIT ? "--audit" : "the agent");
  const warnings = [...flags.keys()]
    .filter((name) => !taken.includes(name) && (name !== "audit" || word !== undefined))
    .map((name) => `--${name} has no effect on ${title}.`);
  if (policies > 1) warnings.push("Only the last --policy counts. To join files, name them under include in one.");
  // A flag that was typed is checked even so. A variable may be meant for another command.
  const values = flagValues((name) => {
    const given = taken.includes(name) || flags.has(name) ? lookUp(name) : undefined;
    return given ?? { text: ALL_FLAGS.get(name)?.fallback ?? "", source: `--${name}` };
  });
  const settings = resolveSettings(values);
  checkFormat(command, settings.output);
  return { action: "run", command, operands, settings, flags: values, inputs: inputsOf(taken, values), warnings };
}
