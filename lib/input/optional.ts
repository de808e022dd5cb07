import * as z from "zod";

/** Go programs read a key with no value, or an empty one, as if it were not there. Helm templates rely on that. */
export function optional<T extends z.ZodType>(schema: T): z.ZodType<z.output<T> | undefined> {
  return z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional());
}
