import type { ValueType } from "../../lib/input/values.ts";

const NAME = "[\\w!#$%&'*+.^`|~-]+";

/** One `--prometheus.header`, with its name in lower case. */
export const header: ValueType<[string, string]> = {
  expected: "NAME:VALUE in ASCII, in quotes if it has a space",
  isSecret: true,
  // A value may hold commas.
  separator: new RegExp(`[,\\n](?=\\s*${NAME}:)`),
  read(text) {
    const [, name, value] = new RegExp(`^(${NAME}):[\\t ]*([!-~][\\t -~]*)$`).exec(text) ?? [];
    return name && value ? [name.toLowerCase(), value] : undefined;
  },
};
