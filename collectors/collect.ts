// Runs the registered collectors, each after those that it needs, and times them.

import { InputError, messageOf } from "../lib/errors.ts";
import { entryOf } from "../lib/memoize.ts";
import { withoutUndefined } from "../lib/plain.ts";
import type { CollectOptions, Collector, Reading } from "./collector.ts";
import type { CollectorState, Facts } from "./facts.ts";
import { listFlagOf } from "./flags.ts";
import { noticingUnread } from "./node/disk-files.ts";
import { identifyNode, type NodeIdentity } from "./node/identity.ts";
import { findView, type View } from "./node/view.ts";
import type { Registration } from "./registration.ts";
import { COLLECTORS, type CollectorName } from "./registry.ts";

export interface Collection {
  /** Each part is the very same object for as long as it has not changed. */
  readonly facts: Facts;
  /** In seconds, for each collector that ran. */
  readonly durations: Partial<Record<CollectorName, number>>;
}

export interface NodeReader {
  collect(): Promise<Collection>;
  close(): void;
}

/** A registration that is switched on, with its collector once that has been opened. */
interface Runner {
  readonly registration: Registration;
  read(needed: object): Promise<Reading<unknown>>;
  recheck(ids: ReadonlySet<number>): unknown;
  close(): void;
}

/** The collectors depend on how we see the node, so they are opened anew when that changes. */
interface Host {
  readonly view: View;
  readonly node: NodeIdentity;
  readonly runners: ReadonlyMap<string, Runner>;
}

export function createNodeReader(
  options: CollectOptions,
  collectors: readonly Registration[] = COLLECTORS,
): NodeReader {
  let host: Host | undefined;
  let isClosed = false;

  function closeRunners(): void {
    for (const runner of host?.runners.values() ?? []) runner.close();
  }

  async function currentHost(): Promise<Host> {
    // Namespaces stay as they are, but /proc can be mounted again without hidepid.
    if (host !== undefined && host.view.processes !== "ours") return host;
    const view = findView(options.paths);
    if (host?.view.processes !== view.processes) {
      closeRunners();
      const node = await identifyNode(options, view);
      const enabled = collectors.filter(({ name }) => !options.disabled.includes(name));
      host = { view, node, runners: new Map(enabled.map((one) => [one.name, createRunner(one, options, view, node)])) };
      if (isClosed) closeRunners();
    }
    return host;
  }

  async function collect(): Promise<Collection> {
    const collectedAt = new Date().toISOString().replace(/\.\d+Z$/, "Z");
    const { view, node, runners } = await currentHost();
    const { readings, seconds } = await scan(runners);
    const states = collectors.map(({ name }) => {
      const { status, detail } = readings.get(name) ?? { status: "disabled" };
      return withoutUndefined({ name: name as CollectorName, status, detail });
    });
    const parts = Object.fromEntries(collectors.map(({ name }) => [name, readings.get(name)?.facts]));
    return {
      facts: withoutUndefined({ collectedAt, node, collectors: withDoubt(states, view.doubt), ...parts }),
      durations: Object.fromEntries([...runners.keys()].map((name) => [name, seconds.get(name)])),
    };
  }

  function close(): void {
    isClosed = true;
    closeRunners();
  }

  return { collect, close };
}

function createRunner(registration: Registration, options: CollectOptions, view: View, node: NodeIdentity): Runner {
  const { name } = registration;
  const lists = Object.keys(registration.lists ?? {}).map((list) => [
    list,
    options.lists?.[listFlagOf(name, list)] ?? [],
  ]);
  let collector: Collector<unknown, object> | undefined;
  let isClosed = false;

  async function read(needed: object): Promise<Reading<unknown>> {
    if (isClosed) return { status: "failed", detail: "portscope is stopping." };
    try {
      collector ??= registration.open({ options, view, node, lists: Object.fromEntries(lists) });
      return await collector.read(needed);
    } catch (error) {
      if (error instanceof InputError) throw error;
      return { status: "failed", detail: messageOf(error) };
    }
  }

  return {
    registration,
    async read(needed: object): Promise<Reading<unknown>> {
      // Most files are optional, so a collector takes one that it cannot read as missing, and would say `ok`.
      const { result, unread } = await noticingUnread(() => read(needed));
      if (unread === undefined) return result;
      const { status, detail = "", facts } = result;
      return { status: status === "failed" ? status : "partial", detail: `${unread} ${detail}`.trim(), facts };
    },
    recheck: (ids) => collector?.recheck?.(ids),
    close(): void {
      isClosed = true;
      collector?.close?.();
    },
  };
}

async function scan(runners: Host["runners"]): Promise<{
  readonly readings: ReadonlyMap<string, Reading<unknown>>;
  readonly seconds: ReadonlyMap<string, number>;
}> {
  const readings = new Map<string, Reading<unknown>>();
  const seconds = new Map<string, number>();
  const started = new Map<string, Promise<void>>();

  function recheck(name: string, ids: ReadonlySet<number>): unknown {
    const reading = readings.get(name);
    if (reading?.facts === undefined) return undefined;
    const facts = runners.get(name)?.recheck(ids) ?? reading.facts;
    readings.set(name, { ...reading, facts });
    return facts;
  }

  async function read(name: string): Promise<void> {
    const runner = runners.get(name);
    if (runner === undefined) return;
    const needs = runner.registration.needs?.map((need) => need.name) ?? [];
    for (const need of needs) await readOnce(need);
    const parts = Object.fromEntries(needs.map((need) => [need, readings.get(need)?.facts]));
    const start = performance.now();
    readings.set(name, await runner.read({ ...parts, recheck }));
    seconds.set(name, (performance.now() - start) / 1000);
  }

  function readOnce(name: string): Promise<void> {
    return entryOf(started, name, () => read(name));
  }

  // Those that only compute run one by one, so that each one's time is its own.
  for (const [name, { registration }] of runners) if (!registration.waits) await readOnce(name);
  await Promise.all([...runners.keys()].map(readOnce));
  return { readings, seconds };
}

/** A view that may be a container's is never complete. The first collector that has nothing else to say, says so. */
function withDoubt(states: CollectorState[], doubt: string | undefined): CollectorState[] {
  if (doubt === undefined) return states;
  const first = states.find(({ status }) => status === "ok") ?? states.find(({ status }) => status === "absent");
  return states.map((state) => (state === first ? { name: state.name, status: "partial", detail: doubt } : state));
}
