import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

export const PROJECT = fileURLToPath(new URL("../..", import.meta.url));

/** The command under test. PORTSCOPE_UNDER_TEST names another build of it. */
export const PORTSCOPE = process.env.PORTSCOPE_UNDER_TEST ?? `${PROJECT}bin/portscope`;

/** Starts a program. `stdout` and `stderr` grow as it runs; `exited` gives them with its exit code. */
export function start([command, ...args], { input = "", env = {}, cwd = undefined, keepInputOpen = false } = {}) {
  const child = spawn(command, args, { env: { ...process.env, ...env }, cwd });
  const running = { child, stdout: "", stderr: "", exited: undefined };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      running[stream] += text;
    });
  }
  // A program may exit without reading its input.
  child.stdin.on("error", () => {});
  if (!keepInputOpen) child.stdin.end(input);
  running.exited = new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (code, signal) => resolve({ code, signal, stdout: running.stdout, stderr: running.stderr }));
  });
  return running;
}

export function run(argv, options = {}) {
  return start(argv, options).exited;
}

/** The standard output of a program that must succeed. */
export async function output(argv, options = {}) {
  const { code, stdout, stderr } = await run(argv, options);
  if (code !== 0) throw new Error(`${argv.join(" ")} exited with ${code}: ${stderr}${stdout}`);
  return stdout;
}

/** Put before a command, it runs that with no privilege. */
export const AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
