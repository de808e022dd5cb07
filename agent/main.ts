import { InputError, messageOf } from "../lib/errors.ts";
import { guardOutput } from "../lib/output-guard.ts";
import { VERSION } from "../lib/version.ts";
import { EXIT } from "./cli/exit-code.ts";
import { exitWhenHeapIsFull } from "./cli/out-of-heap.ts";
import { parseCommandLine } from "./cli/parse.ts";
import { complain, writeStandardOutput } from "./output/write.ts";

/** bin/portscope puts this before a command line that it cannot judge, and takes exit code 0 for yes. */
const LAUNCHERS_QUESTION = "--does-this-run-forever";

function reportFailure(error: unknown): void {
  complain(error instanceof InputError ? error.message : `Internal error: ${messageOf(error)}`);
}

async function main(): Promise<number> {
  const args = process.argv.slice(2);
  if (args[0] === LAUNCHERS_QUESTION) {
    const asked = parseCommandLine(args.slice(1), process.env);
    return asked.action === "run" && asked.command.runsForever ? 0 : 1;
  }
  const invocation = parseCommandLine(args, process.env);
  if (invocation.action === "run") {
    for (const warning of invocation.warnings) complain(warning);
    guardOutput(invocation.settings.outputFile ?? "-", invocation.inputs);
    await exitWhenHeapIsFull();
    return invocation.command.run(invocation);
  }
  if (invocation.action === "version") {
    await writeStandardOutput(`${VERSION}\n`);
  } else {
    const { completions, helpText } = await import("./cli/help.ts");
    if (invocation.action === "help") await writeStandardOutput(await helpText(invocation.command));
    else await writeStandardOutput((await completions(invocation.words)).map((word) => `${word}\n`).join(""));
  }
  return EXIT.clean;
}

// Left alone, Node exits 1 on a crash, which here means findings, and 0 when a promise never settles.
process.exitCode = EXIT.error;
process.on("uncaughtException", (error) => {
  reportFailure(error);
  process.exit(EXIT.error);
});

main().then((code) => {
  process.exitCode = code;
}, reportFailure);
