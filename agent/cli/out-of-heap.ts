// A full heap ends Node with a stack dump and SIGABRT, and no JavaScript can run by then. V8 does first call a C function
// of our choice, with one argument. So that is `setcontext`, with a context that writes a message and then exits.
import { writeU64 } from "../../collectors/netlink/bytes.ts";
import { type Libc, loadLibc } from "../../collectors/node/libc.ts";
import { attempt } from "../../lib/attempt.ts";
import { EXIT } from "./exit-code.ts";

/** v8::Isolate::GetCurrent() and v8::Isolate::AddNearHeapLimitCallback(), which Node exports for addons. */
const CURRENT_ISOLATE = "size_t _ZN2v87Isolate10GetCurrentEv()";
const ON_FULL_HEAP = "void _ZN2v87Isolate24AddNearHeapLimitCallbackEPFmPvmmES1_(size_t, size_t, size_t)";

/** In a ucontext_t of these processors: uc_link, and uc_stack's ss_sp and ss_size. */
const CONTEXT = { processors: ["x64", "arm64"], link: 8, stack: 16, stackSize: 32, size: 8192 } as const;
const STACK_SIZE = 32_768;
const STANDARD_ERROR = 2;
const MESSAGE =
  "portscope: Out of memory: Node's heap is full. Allow more, as with NODE_OPTIONS=--max-old-space-size=1024, and raise a container's memory limit to match.\n";

function arrange(libc: Libc): void {
  const addressOf = (name: string): number => libc.func("size_t dlsym(void *, const char *)")(null, name);

  function store(address: number, value: number): void {
    const word = Buffer.alloc(8);
    writeU64(word, BigInt(value), 0);
    libc.func("void memcpy(size_t, void *, size_t)")(address, word, word.length);
  }

  function contextFor(name: string, parameters: readonly [number, number, number], next: number): number {
    const context = libc.func("size_t calloc(size_t, size_t)")(1, CONTEXT.size + STACK_SIZE);
    libc.func("int getcontext(size_t)")(context);
    store(context + CONTEXT.link, next);
    store(context + CONTEXT.stack, context + CONTEXT.size);
    store(context + CONTEXT.stackSize, STACK_SIZE);
    libc.func("void makecontext(size_t, size_t, int, size_t, size_t, size_t)")(
      context,
      addressOf(name),
      3,
      ...parameters,
    );
    return context;
  }

  const text = libc.func("size_t strdup(const char *)")(MESSAGE);
  const exit = contextFor("_exit", [EXIT.error, 0, 0], 0);
  const complain = contextFor("write", [STANDARD_ERROR, text, MESSAGE.length], exit);
  libc.func(ON_FULL_HEAP)(libc.func(CURRENT_ISOLATE)(), addressOf("setcontext"), complain);
}

/** Does nothing without koffi, or with a C library that has no contexts, as musl has none. */
export async function exitWhenHeapIsFull(): Promise<void> {
  const libc = attempt(loadLibc);
  if (libc === undefined || !CONTEXT.processors.some((name) => name === process.arch)) return;
  attempt(() => arrange(libc));
}
