import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "../../../support/scratch.ts";
import { createAuthority } from "../certificates.ts";
import { LINKS } from "../testbed.ts";
import { tool } from "../tools.ts";
import { startServer } from "./server.ts";

const ETCD = "http://127.0.0.1:2379";
const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  rules: [{ level: "Metadata", userGroups: ["system:serviceaccounts"] }],
};

/** Real etcd and kube-apiserver on `node`. */
export async function startControlPlane(node, { version, address, apiServerFlags }) {
  const adminToken = randomUUID();
  const signingKey = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey;
  const folder = scratch({
    "tokens.csv": `${adminToken},admin,admin,system:masters\n`,
    "sa.key": signingKey.export({ type: "sec1", format: "pem" }),
    "audit-policy.json": JSON.stringify(AUDIT_POLICY),
  });
  const file = (name) => join(folder, name);
  const authority = await createAuthority("Lab cluster CA");
  const serving = await authority.issue(
    "kubernetes.default.svc",
    "localhost",
    "127.0.0.1",
    "10.96.0.1",
    ...LINKS.peer.node,
  );
  const url = `https://${address}:6443`;
  const curl = (...args) => node.output(["curl", "-fsS", "--noproxy", "*", "--max-time", "20", ...args]);

  const etcd = await startServer(
    node,
    [
      tool("kubernetes-1.34", "etcd"),
      `--data-dir=${file("etcd")}`,
      `--listen-client-urls=${ETCD}`,
      `--advertise-client-urls=${ETCD}`,
      "--listen-peer-urls=http://127.0.0.1:2380",
      "--unsafe-no-fsync",
      "--log-level=error",
    ],
    () => curl(`${ETCD}/health`),
  );

  let apiServer = null;
  async function startApiServer() {
    apiServer = await startServer(
      node,
      [
        tool(`kubernetes-${version}`, "kube-apiserver"),
        `--etcd-servers=${ETCD}`,
        `--bind-address=${address}`,
        `--advertise-address=${LINKS.peer.node[0]}`,
        `--tls-cert-file=${serving.certFile}`,
        `--tls-private-key-file=${serving.keyFile}`,
        `--kubelet-client-certificate=${serving.certFile}`,
        `--kubelet-client-key=${serving.keyFile}`,
        "--kubelet-preferred-address-types=InternalIP",
        `--client-ca-file=${authority.certFile}`,
        `--token-auth-file=${file("tokens.csv")}`,
        "--authorization-mode=RBAC",
        `--service-account-key-file=${file("sa.key")}`,
        `--service-account-signing-key-file=${file("sa.key")}`,
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112",
        "--allow-privileged",
        // It would taint the Node as not ready, and no kubelet is here to say otherwise.
        "--disable-admission-plugins=TaintNodesByCondition",
        `--audit-policy-file=${file("audit-policy.json")}`,
        `--audit-log-path=${file("audit.log")}`,
        ...apiServerFlags,
      ],
      () =>
        curl(
          ...["--cacert", authority.certFile, "-H", `Authorization: Bearer ${adminToken}`, "--fail-early"],
          ...[`${url}/readyz`, `${url}/api/v1/namespaces/default`, `${url}/api/v1/namespaces/kube-system`],
        ),
    );
  }
  // A graceful stop would wait up to a minute for open watches.
  const stopApiServer = () => apiServer.stop("SIGKILL");
  await startApiServer();

  return {
    url,
    adminToken,
    /** Signed the server's certificate. `authority.issue("name")` makes a client certificate for that user. */
    authority,
    caFile: authority.certFile,
    signingKeyFile: file("sa.key"),
    startApiServer,
    stopApiServer,

    /** Every `{ verb, uri }` that a ServiceAccount has asked so far, across restarts. */
    requestsBy: (namespace, name) =>
      readFileSync(file("audit.log"), "utf8")
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line))
        .filter((event) => event.stage === "RequestReceived")
        .filter((event) => event.user.username === `system:serviceaccount:${namespace}:${name}`)
        .map((event) => ({ verb: event.verb, uri: event.requestURI })),

    close: () => Promise.all([stopApiServer(), etcd.stop("SIGKILL")]),
  };
}
