import { defineCommand } from "../command.ts";
import { exitCodeOf } from "../exit-code.ts";
import { OUTPUT_FLAGS, POLICY_FLAGS } from "../flags.ts";
import { colourFor, emit } from "./common.ts";

export const checkManifests = defineCommand({
  word: "check-manifests",
  operands: ["FILE..."],
  summary: "Judge the ports that Kubernetes manifests would open",
  example: "check-manifests --policy policy.yaml manifests/",
  flags: [...POLICY_FLAGS, ...OUTPUT_FLAGS, "fail-on", "snapshot"],
  ownFlags: {
    "default-namespace": { kind: "value", summary: "The namespace of an object that names none", fallback: "default" },
  },
  formats: ["table", "json", "junit", "sarif", "markdown"],
  async run({ settings, operands, flags }) {
    const { output, failOn, snapshotFile } = settings;
    const { loadPolicy } = await import("../../audit/load-policy.ts");
    const { readManifests } = await import("../../manifests/read.ts");
    const { targetOf } = await import("../../manifests/target.ts");
    const { checkManifests } = await import("../../manifests/check.ts");
    const { resultOf } = await import("../../manifests/result.ts");
    const { renderResult } = await import("../../manifests/render.ts");
    const policy = await loadPolicy(settings.policy);
    const manifests = await readManifests(operands, flags.text("default-namespace") ?? "default");
    const snapshot = snapshotFile && (await (await import("../../audit/snapshot.ts")).readSnapshot(snapshotFile));
    const target = targetOf(snapshot || undefined, new Date().toISOString(), manifests.proxyConfigs.at(-1)?.value);
    const result = resultOf(manifests, target, checkManifests(manifests, policy, target));
    await emit(settings, await renderResult(result, output, { colour: colourFor(settings), failOn }));
    return exitCodeOf(result, failOn);
  },
});
