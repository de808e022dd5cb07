import { createNodeReader } from "../../collectors/collect.ts";
import { InputError, messageOf } from "../../collectors/errors.ts";
import { condition, type Logger } from "../log.ts";
import type { AgentState, Report } from "../model.ts";
import type { Policy } from "../policy/policy.ts";
import type { Settings } from "../settings.ts";
import { createAuditor } from "./auditor.ts";
import { createFindingHold } from "./hold.ts";
import { createJournal } from "./journal.ts";
import type { LivePolicy } from "./live-policy.ts";
import { inDoubt, type Status, staleAfterMs } from "./status.ts";
import { createTaskRunner } from "./task-runner.ts";

export interface Scanner {
  /** A scan that fails leaves the last report incomplete. Only the first may throw, for a bad kubeconfig or the like. */
  scan(): Promise<void>;
  status(): Status;
  close(): void;
}

const toMicroseconds = (seconds: number): number => Math.round(seconds * 1e6) / 1e6;

export function createScanner(settings: Settings, policies: Pick<LivePolicy, "current">, log: Logger): Scanner {
  const reader = createNodeReader({ ...settings.collect, continuous: true });
  const runner = createTaskRunner({ isServing: settings.listenAddress !== undefined });
  const auditIfChanged = createAuditor(runner);
  const hold = createFindingHold();
  const journal = createJournal(log);
  const scanning = condition(log, "Scans work again.");

  let audited: Report | undefined;
  let published: Report | undefined;
  let collectorDurationSeconds: AgentState["collectorDurationSeconds"] = {};
  let scans = 0;
  let scanFailures = 0;
  let failure: string | undefined;
  let succeededAt = performance.now();

  async function read(policy: Policy): Promise<void> {
    const { facts, durations } = await reader.collect();
    collectorDurationSeconds = durations;
    const fresh = await auditIfChanged(facts, policy);
    if (fresh) journal(fresh);
    audited = fresh ? hold(fresh) : audited && { ...audited, collectedAt: facts.collectedAt };
  }

  async function scan(): Promise<void> {
    const started = performance.now();
    const { policy, lastReloadSuccessful } = policies.current();
    try {
      await read(policy);
      succeededAt = performance.now();
      failure = undefined;
      scanning.holds();
    } catch (error) {
      if (scans === 0 && error instanceof InputError) throw error;
      scanFailures++;
      failure = `The scan failed: ${messageOf(error)}`;
      scanning.fails(failure);
    }
    scans++;
    const agent: AgentState = {
      intervalSeconds: settings.intervalMs / 1000,
      scans,
      scanFailures,
      scanDurationSeconds: toMicroseconds((performance.now() - started) / 1000),
      collectorDurationSeconds,
      policy: { hash: policy.hash, lastReloadSuccessful },
    };
    published = audited && { ...audited, complete: audited.complete && failure === undefined, agent };
    log.debug(`Scan ${scans} took ${agent.scanDurationSeconds} s.`);
  }

  function status(): Status {
    const isInTime = performance.now() - succeededAt <= staleAfterMs(settings.intervalMs);
    if (!published) return { problem: "No scan has succeeded yet.", isStarting: isInTime };
    if (isInTime) return { report: published };
    return inDoubt(published, `The report is stale: no scan has succeeded since ${published.collectedAt}.`);
  }

  return {
    scan,
    status,
    close(): void {
      reader.close();
      runner.release();
    },
  };
}
