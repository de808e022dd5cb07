// Which of an owner's names are the same after a restart. Findings' ids and `diff` must agree on this.
import type { Owner } from "./model.ts";

/** Sessions, transient units and a user's manager hold whatever was started in them, and are numbered as they come. */
const PASSING_UNIT = /\.(scope|slice)$|^run-|^user@|@\d+-/;
const CONTAINER_ID = /^[0-9a-f]{12,}$/;

export function lastingUnit({ unit }: Pick<Owner, "unit">): string | undefined {
  return unit === undefined || PASSING_UNIT.test(unit) ? undefined : unit;
}

export function lastingContainer({ container }: Pick<Owner, "container">): string | undefined {
  return container === undefined || CONTAINER_ID.test(container) ? undefined : container;
}

/** The parts of an owner that survive a restart. */
export function comparableKeys(owner: Owner): Partial<Record<keyof Owner, string>> {
  // A socket unit, its service and that service's instances are one owner.
  const unit = lastingUnit(owner)?.replace(/(@.*)?\.(socket|service)$/, "");
  // Until the first connection starts its service, systemd holds the socket.
  if (owner.pid === 1 && owner.process === "systemd") return { unit };
  return {
    kernel: owner.kernel ? "yes" : owner.process === undefined ? undefined : "no",
    namespace: owner.namespace,
    service: owner.service,
    workload: owner.workload,
    container: lastingContainer(owner),
    unit,
    exe: owner.exe?.replace(/ \(deleted\)$/, ""),
    process: owner.process,
    user: owner.user,
  };
}

/** Equal for two processes of one program. It leaves out what only the API tells. */
export function lastingOwnerKey(owner: Owner): string {
  const { unit, exe, process, user } = comparableKeys(owner);
  return JSON.stringify([unit, exe, process, user]);
}
