import { createRequire } from "node:module";
import { getSystemErrorName } from "node:util";

/** A C function whose result is a number. A pointer is passed as a Buffer or a string. */
export type CFunction = (...parameters: readonly (number | string | Buffer | null)[]) => number;

export interface Libc {
  /** Takes a C prototype, such as `int socket(int, int, int)`. */
  func(prototype: string): CFunction;
  /** The name, such as ENOENT, of the error that the last call left. */
  errorName(): string;
}

let loaded: { readonly libc: Libc | undefined } | undefined;

/** The C library, for the few calls that Node lacks. koffi is optional, so every caller needs another way. */
export async function loadLibc(): Promise<Libc | undefined> {
  loaded ??= { libc: load() };
  return loaded.libc;
}

function load(): Libc | undefined {
  try {
    // require() loads it in half the time of import().
    const koffi: typeof import("koffi") = createRequire(import.meta.url)("koffi");
    const self = koffi.load(null);
    const functions = new Map<string, CFunction>();
    return {
      func(prototype: string): CFunction {
        const bound: CFunction = functions.get(prototype) ?? self.func(prototype);
        functions.set(prototype, bound);
        return bound;
      },
      errorName: (): string => getSystemErrorName(-koffi.errno()),
    };
  } catch {
    return undefined;
  }
}
