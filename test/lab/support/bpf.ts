import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { eventually } from "../../support/eventually.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { PYTHON } from "./host.ts";

const python = (script) => [PYTHON, "-BS", fileURLToPath(new URL(script, import.meta.url))];
const LOADER = python("bpf.py");

/** What runs a command under a real seccomp filter, as refusing.py describes it. */
export const refusing = (call, errno) => [...python("refusing.py"), call, errno];

/** The host gets a BPF file system of its own, so whatever is pinned there ends with it. */
const mountBpffs = (host) => host.sh("mountpoint -q /sys/fs/bpf || mount -t bpf bpf /sys/fs/bpf");

/** Makes `{ maps, programs }` on the host, as bpf.py describes them. Only pins and tc filters outlast the call. */
export async function loadBpf(host, objects) {
  await mountBpffs(host);
  await host.output(LOADER, { input: JSON.stringify(objects) });
}

/** The same, from a process of this name that stays and holds them. */
export async function holdBpf(host, objects, name) {
  await mountBpffs(host);
  const running = host.start([...LOADER, name], { input: JSON.stringify(objects) });
  await eventually(() => assert.equal(running.stdout, "loaded\n", running.stderr), 30);
  return running;
}

const FOUR = ["net_admin", "net_raw", "sys_ptrace", "dac_read_search"];

/** The report of an audit as a pod makes it: with the manifest's capabilities, or with all of those but BPF. */
export async function auditAsPod(host, { hasBpf }, ...flags) {
  const bounds = ["-all", ...[...FOUR, ...(hasBpf ? ["bpf"] : [])].map((name) => `+${name}`)];
  const { stdout, stderr } = await host.run([
    // From Linux 5.19 on, it is only the runtime's seccomp profile that asks for the capability.
    ...(hasBpf ? [] : refusing("bpf", "EPERM")),
    ...["setpriv", `--bounding-set=${bounds.join()}`, "--inh-caps=-all"],
    ...[PORTSCOPE, "--audit", "--output=json", ...flags],
  ]);
  assert.ok(stdout.startsWith("{"), stderr);
  return JSON.parse(stdout);
}

export const bpfStateOf = ({ collectors }) => collectors.find(({ name }) => name === "bpf");
