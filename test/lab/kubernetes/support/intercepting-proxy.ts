import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { eventually } from "../../../support/eventually.ts";
import { createAuthority } from "../../support/certificates.ts";

export const PROXY_PASSWORD = "s3cret@word";

/** Runs the proxy through `start`. It poses as `address`, whose real certificate `upstreamCaFile` has signed. */
export async function startInterceptingProxy(start, address, upstreamCaFile) {
  const authority = await createAuthority("Corporate Inspection CA");
  const { certFile, keyFile } = await authority.issue(address);
  const script = fileURLToPath(new URL("intercepting-proxy.mjs", import.meta.url));
  const running = start([process.execPath, script, certFile, keyFile, upstreamCaFile, `agent:${PROXY_PASSWORD}`]);
  await eventually(() => assert.match(running.stdout, /^\d+\n/, running.stderr));
  return {
    running,
    caFile: authority.certFile,
    url: `http://agent:${encodeURIComponent(PROXY_PASSWORD)}@127.0.0.1:${Number.parseInt(running.stdout, 10)}`,
    requests: () => running.stdout.split("\n").slice(1, -1),
  };
}
