// The bpf(2) commands that only read. Node has no binding for them, so they go through the C library's syscall().
import { closeSync } from "node:fs";
import { codeOf } from "../../lib/errors.ts";
import { readU32, writeU32, writeU64 } from "../netlink/bytes.ts";
import type { Libc } from "../node/libc.ts";

const SYSCALL_NUMBERS: Readonly<Record<string, number>> = {
  x64: 321,
  arm64: 280,
  riscv64: 280,
  loong64: 280,
  ppc64: 361,
  s390x: 351,
  arm: 386,
  ia32: 357,
};

const COMMAND = {
  MAP_LOOKUP_ELEM: 1,
  MAP_GET_NEXT_KEY: 4,
  OBJ_GET: 7,
  PROG_GET_FD_BY_ID: 13,
  OBJ_GET_INFO_BY_FD: 15,
  PROG_QUERY: 16,
  MAP_LOOKUP_BATCH: 24,
} as const;

const BPF_F_RDONLY = 8;
const ATTRIBUTES_SIZE = 64;
/** Neither a descriptor nor a hook. */
const NO_SUCH = 0x7fffffff;
const BATCH = 8192;
/** The kernel's own limit for one hook. */
const MOST_PROGRAMS = 64;
/** Where the name is in struct bpf_prog_info. */
const PROGRAM_NAME = { start: 64, end: 80 } as const;

export interface MapShape {
  readonly type: number;
  readonly keySize: number;
  readonly valueSize: number;
}

/** Every key, one after another, and the values in the same order. */
export interface MapContents {
  readonly keys: Buffer;
  readonly values: Buffer;
}

/** Not for a per-CPU map, whose values are larger than its `valueSize`. */
export interface BpfMap extends MapShape {
  lookUp(key: Buffer): Buffer | undefined;
  readAll(): MapContents;
}

/** Errors carry the errno name as their `code`. */
export interface Bpf {
  /** Opens a pinned map read-only, for as long as `read` runs. */
  withMap<T>(path: string, read: (map: BpfMap) => T): T;
  /** Gives `read` the descriptor of whatever is pinned there. */
  withPin<T>(path: string, read: (fd: number) => T): T;
  /** The ids of the programs on a hook. `target` is an interface's index or a namespace's descriptor. */
  programsAt(target: number, attachType: number): number[];
  /** False under a seccomp filter, which may refuse with any errno, and so pass for a kernel that lacks a hook. */
  reachesKernel(): boolean;
  /** Needs SYS_ADMIN. */
  programName(id: number): string;
}

/** A field of union bpf_attr: a 32-bit number, or a pointer. */
type Fields = Readonly<Record<number, number | Buffer>>;

/** What a missing capability gives, and most seccomp filters. */
export function isRefusal(error: unknown): boolean {
  return ["EPERM", "EACCES", "ENOSYS"].includes(codeOf(error) ?? "");
}

export function openBpf(libc: Libc): Bpf {
  const number = SYSCALL_NUMBERS[process.arch];
  if (number === undefined) throw new Error(`portscope does not know the number of bpf() on ${process.arch}`);
  const syscall = libc.func("long syscall(long, long, void *, unsigned long)");
  // A pointer inside a struct has to be written as a number, and memmove() returns the one that it was given.
  const memmove = libc.func("uintptr_t memmove(void *, const void *, size_t)");
  const attributes = Buffer.allocUnsafeSlow(ATTRIBUTES_SIZE);

  /** The result, or the name of the error. The kernel leaves its other answers in `attributes`. */
  function attempt(command: number, fields: Fields): number | string {
    attributes.fill(0);
    for (const [offset, field] of Object.entries(fields)) {
      if (typeof field === "number") writeU32(attributes, field, Number(offset));
      else writeU64(attributes, BigInt(memmove(field, field, 0)), Number(offset));
    }
    const result = syscall(number as number, command, attributes, ATTRIBUTES_SIZE);
    return result < 0 ? libc.errorName() : result;
  }

  function call(command: number, fields: Fields): number {
    const result = attempt(command, fields);
    if (typeof result === "string") throw bpfError(result);
    return result;
  }

  /** False where there is no such entry. */
  function finds(command: number, fields: Fields): boolean {
    const result = attempt(command, fields);
    if (typeof result === "string" && result !== "ENOENT") throw bpfError(result);
    return result !== "ENOENT";
  }

  function infoOf(fd: number, size: number): Buffer {
    const info = Buffer.alloc(size);
    call(COMMAND.OBJ_GET_INFO_BY_FD, { 0: fd, 4: size, 8: info });
    return info;
  }

  function using<T>(fd: number, read: (fd: number) => T): T {
    try {
      return read(fd);
    } finally {
      closeSync(fd);
    }
  }

  function mapOf(fd: number): BpfMap {
    const info = infoOf(fd, 24);
    const [keySize, valueSize, maxEntries] = [readU32(info, 8), readU32(info, 12), readU32(info, 16)];

    function lookUp(key: Buffer): Buffer | undefined {
      const value = Buffer.allocUnsafe(valueSize);
      return finds(COMMAND.MAP_LOOKUP_ELEM, { 0: fd, 8: key, 16: value }) ? value : undefined;
    }

    /** Undefined where the kernel has no batches for this type of map: before 5.6, and for a trie before 5.13. */
    function readInBatches(): MapContents | undefined {
      const [keys, values]: [Buffer[], Buffer[]] = [[], []];
      const size = Math.min(BATCH, maxEntries + 1);
      const position = Buffer.alloc(Math.max(keySize, 8));
      for (let result: number | string = 0; result !== "ENOENT"; ) {
        const [someKeys, someValues] = [Buffer.allocUnsafe(size * keySize), Buffer.allocUnsafe(size * valueSize)];
        const from: Fields = keys.length === 0 ? {} : { 0: position };
        result = attempt(COMMAND.MAP_LOOKUP_BATCH, {
          ...from,
          8: position,
          16: someKeys,
          24: someValues,
          32: size,
          36: fd,
        });
        if (typeof result === "string" && result !== "ENOENT") return undefined;
        const count = readU32(attributes, 32);
        keys.push(someKeys.subarray(0, count * keySize));
        values.push(someValues.subarray(0, count * valueSize));
      }
      return { keys: Buffer.concat(keys), values: Buffer.concat(values) };
    }

    function readOneByOne(): MapContents {
      const [keys, values]: [Buffer[], Buffer[]] = [[], []];
      let from: Fields = {};
      // The kernel starts over when the last key has been deleted, so a busy map could be walked for ever.
      for (let steps = 0; steps <= 4 * maxEntries; steps++) {
        const key = Buffer.allocUnsafe(keySize);
        if (!finds(COMMAND.MAP_GET_NEXT_KEY, { ...from, 0: fd, 16: key }))
          return { keys: Buffer.concat(keys), values: Buffer.concat(values) };
        from = { 8: key };
        const value = lookUp(key);
        if (value === undefined) continue;
        keys.push(key);
        values.push(value);
      }
      throw new Error("it changes faster than it can be read");
    }

    return { type: readU32(info, 0), keySize, valueSize, lookUp, readAll: () => readInBatches() ?? readOneByOne() };
  }

  const pathOf = (path: string): Buffer => Buffer.from(`${path}\0`);
  const openReadOnly = (path: string): number => call(COMMAND.OBJ_GET, { 0: pathOf(path), 12: BPF_F_RDONLY });

  function openAnyPin(path: string): number {
    try {
      return openReadOnly(path);
    } catch (error) {
      // A link refuses that flag.
      if (codeOf(error) !== "EINVAL") throw error;
      return call(COMMAND.OBJ_GET, { 0: pathOf(path) });
    }
  }

  return {
    withMap: (path, read) => using(openReadOnly(path), (fd) => read(mapOf(fd))),
    withPin: (path, read) => using(openAnyPin(path), read),
    programsAt(target, attachType) {
      const ids = Buffer.alloc(4 * MOST_PROGRAMS);
      call(COMMAND.PROG_QUERY, { 0: target, 4: attachType, 16: ids, 24: MOST_PROGRAMS });
      const listed = Array.from({ length: readU32(attributes, 24) }, (_, index) => readU32(ids, 4 * index));
      // No program has this id. A seccomp filter can skip the call and report success.
      if (listed.includes(0)) throw bpfError("nothing");
      return listed;
    },
    // A filter sees only the command, so it gives both the same answer. The kernel has EINVAL for the unknown hook,
    // and EBADF for the cgroup that is not open.
    reachesKernel: () => attempt(COMMAND.PROG_QUERY, { 4: NO_SUCH }) !== attempt(COMMAND.PROG_QUERY, { 0: NO_SUCH }),
    programName: (id) =>
      using(call(COMMAND.PROG_GET_FD_BY_ID, { 0: id }), (fd) =>
        infoOf(fd, PROGRAM_NAME.end).toString("latin1", PROGRAM_NAME.start).replace(/\0.*/s, ""),
      ),
  };
}

function bpfError(code: string): Error {
  return Object.assign(new Error(`bpf() answered ${code}`), { code });
}
