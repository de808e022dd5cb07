import { wordWithoutCredentials } from "../../lib/credentials.ts";
import { InputError } from "../../lib/errors.ts";
import { onOrOff, type ValueType } from "../../lib/input/values.ts";
import { type Flag, variableOf } from "./flags.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

/** A flag's text, and the flag or variable that it came from, for messages. */
export interface Given {
  readonly text: string;
  readonly source: string;
}

export function readValue<T>({ text, source }: Given, type: ValueType<T>): T {
  const value = type.read(text);
  if (value !== undefined) return value;
  const found = type.isSecret ? "" : `, not ${JSON.stringify(wordWithoutCredentials(text))}`;
  throw new InputError(`${source} must be ${type.expected}${found}.`);
}

/** Only variables that stand for a flag are looked at: Kubernetes injects others, such as PORTSCOPE_SERVICE_HOST. */
export function fromEnvironment(name: string, kind: Flag["kind"], environment: Environment): Given | undefined {
  const source = variableOf(name);
  const text = environment[source];
  // For a Service named portscope, Kubernetes sets PORTSCOPE_PORT to its address.
  if (name === "port" && text?.includes("://")) return undefined;
  // Templates write an empty variable for "not set". Only the listen address gives it a meaning.
  if (text !== undefined && (text !== "" || name === "web.listen-address")) return { text, source };

  const negation = variableOf(`no-${name}`);
  const negated = environment[negation];
  if (kind !== "switch" || !negated) return undefined;
  return { text: String(!readValue({ text: negated, source: negation }, onOrOff)), source: negation };
}

/** Reads flags by name, from the command line, their variables or their defaults. Each throws on a bad value. */
export interface FlagValues<Name extends string> {
  value<T>(name: Name, type: ValueType<T>): T;
  optional<T>(name: Name, type: ValueType<T>): T | undefined;
  text(name: Name): string | undefined;
  isOn(name: Name): boolean;
  list<T>(name: Name, type: ValueType<T>): T[] | undefined;
}

export function flagValues(given: (name: string) => Given): FlagValues<string> {
  const optional = <T>(name: string, type: ValueType<T>): T | undefined =>
    given(name).text === "" ? undefined : readValue(given(name), type);
  return {
    value: (name, type) => readValue(given(name), type),
    optional,
    text: (name) => given(name).text || undefined,
    isOn: (name) => optional(name, onOrOff) ?? false,
    list(name, type) {
      const { text, source } = given(name);
      if (text === "") return undefined;
      const items = text.split(type.separator ?? ",").flatMap((item) => item.trim() || []);
      if (items.length === 0) throw new InputError(`${source} needs a value.`);
      return items.map((item) => readValue({ text: item, source }, type));
    },
  };
}
