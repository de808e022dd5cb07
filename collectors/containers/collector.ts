import { setImmediate as yieldToEvents } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { codeOf, messageOf } from "../../lib/errors.ts";
import { counted } from "../../lib/text.ts";
import type { Collector, Reading } from "../collector.ts";
import type { NetworkFacts } from "../network/facts.ts";
import type { View } from "../node/view.ts";
import type { ContainerFacts, NetworkNamespace } from "./facts.ts";
import { createHolderFinder } from "./holders.ts";
import { type Inside, readInside } from "./inside.ts";
import { listNamespaces } from "./namespaces.ts";

/** Reading a hundred pods costs as much as dozens of scans of the node itself, so the pace slows as they grow in number. */
function scansPerReading(namespaces: number): number {
  return Math.min(Math.max(4, Math.ceil(namespaces / 8)), 30);
}

export function createContainerCollector(
  view: View,
  nodeName: string,
  readsOwners: boolean,
): Collector<ContainerFacts, { readonly network?: NetworkFacts | undefined }> {
  const nextFinder = readsOwners ? createHolderFinder(view, nodeName) : undefined;
  let insides = new Map<number, Inside>();
  let last: { readonly reading: Reading<ContainerFacts>; readonly links: unknown; age: number } | undefined;

  async function readAll(): Promise<Reading<ContainerFacts>> {
    const [finder, before] = [nextFinder?.(), insides];
    const namespaces: NetworkNamespace[] = [];
    const { members, hidden } = listNamespaces(view);
    const problems = hidden.slice(0, 1).map((pid) => `pid ${pid}: its namespace is hidden`);
    insides = new Map();
    for (const [id, pids] of members) {
      // The agent serves requests on this thread.
      await yieldToEvents();
      try {
        const inside = readInside(view, id, pids, before.get(id));
        if (inside === undefined) continue;
        insides.set(id, inside);
        const sockets = [...inside.tables.values()].flat().sort((a, b) => a.port - b.port || a.inode - b.inode);
        const listeners = (await finder?.ofListeners(sockets, pids)) ?? sockets;
        const holder = finder ? finder.ofNamespace(pids) : {};
        if (holder !== undefined) namespaces.push({ holder, addresses: inside.addresses, listeners });
      } catch (error) {
        problems.push(`pid ${pids[0]}: ${codeOf(error) ?? messageOf(error)}`);
      }
    }
    const earlier = last?.reading.facts;
    const facts = earlier && isDeepStrictEqual(earlier.namespaces, namespaces) ? earlier : { namespaces };
    if (view.doubt !== undefined && (view.processes === "pod" || view.processes === "ours"))
      return { status: "partial", detail: `Not every container is in sight. ${view.doubt}`, facts };
    if (problems.length === 0) return { status: namespaces.length === 0 ? "absent" : "ok", facts };
    const detail = `Cannot read the sockets of ${counted(problems.length, "container")} (${problems[0]}). Run portscope as root, or give --no-collector.containers.`;
    return { status: "partial", detail, facts };
  }

  return {
    async read({ network }): Promise<Reading<ContainerFacts>> {
      if (!view.live) {
        const detail = "A copy of /proc does not show network namespaces. Give --no-collector.containers.";
        return { status: "failed", detail };
      }
      // A container that starts or ends brings or takes a link, and is worth a reading at once.
      const links = network?.interfaces.map(({ index }) => index).join();
      const isDue = last === undefined || ++last.age >= scansPerReading(insides.size) || last.links !== links;
      if (last === undefined || isDue || last.reading.status === "partial") {
        last = { reading: await readAll(), links, age: 0 };
      }
      return last.reading;
    },
  };
}
