import { readFileSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { dirname, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { codeOf, InputError, messageOf } from "../../lib/errors.ts";
import { readRegularFile } from "../../lib/files.ts";
import type { ExchangeOptions } from "../../lib/http/exchange.ts";
import { parseProxy } from "../../lib/http/proxy.ts";
import { secureContextFor } from "../../lib/http/trust.ts";
import { httpUrl } from "../../lib/input/values.ts";
import { checkInput } from "../../lib/output-guard.ts";
import { look, unlessAbsent } from "../node/files.ts";
import { createPlugin, type PluginCredential } from "./credential-plugin.ts";
import { type Mapping, mappingOf, parseMapping, textOf } from "./yaml.ts";

/** What one request needs. */
export interface ApiAccess extends Pick<ExchangeOptions, "ca" | "cert" | "key" | "serverName" | "proxy" | "headers"> {
  readonly server: string;
}

export interface Credentials {
  /** Reads token and certificate files afresh, since they rotate. */
  access(): Promise<ApiAccess>;
  /** After a 401: reads the kubeconfig again, and drops what a credential plugin gave. */
  forget(): void;
}

interface Loaded {
  readonly config: KubeConfig;
  readonly server: string;
  readonly proxy?: URL | undefined;
  readonly tokenFile?: string | undefined;
  readonly plugin?: (() => Promise<PluginCredential>) | undefined;
}

function loadInCluster(): Loaded {
  const config = new KubeConfig();
  config.loadFromCluster();
  const tokenFile = config.getCurrentUser()?.authProvider?.config?.tokenFile;
  return { config, server: config.getCurrentCluster()?.server ?? "", tokenFile };
}

/** From one of a kubeconfig's named lists, for what the client does not keep: `tokenFile` and extensions. */
function named(list: unknown, name: string | undefined, key: string): Mapping | undefined {
  return mappingOf((Array.isArray(list) ? list : []).map(mappingOf).find((entry) => entry?.name === name)?.[key]);
}

/** Takes the plugin from the client, which would run it itself. As in client-go, other credentials come first. */
function takePlugin(config: KubeConfig, document: Mapping, path: string): Loaded["plugin"] {
  const [user, cluster] = [config.getCurrentUser(), config.getCurrentCluster()];
  if (!user?.exec || !cluster) return undefined;
  config.users = [{ ...user, exec: undefined }];
  if (user.token || user.username || user.certData || user.certFile) return undefined;
  const extensions = named(document.clusters, cluster.name, "cluster")?.extensions;
  const extension = named(extensions, "client.authentication.k8s.io/exec", "extension");
  return createPlugin(user.exec, { folder: dirname(resolve(path)), cluster, config: extension });
}

function loadFile(path: string): Loaded {
  const text = unlessAbsent(look(() => readRegularFile(path, 1).toString()));
  if (text === undefined) throw new Error("there is no such file");
  const document = parseMapping(text);
  if (document === undefined) throw new Error("it is not a YAML mapping");
  const config = new KubeConfig();
  // As JSON, so that no complaint of the client's own parser can quote a token.
  config.loadFromString(JSON.stringify(document));
  config.makePathsAbsolute(dirname(resolve(path)));
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Error("its current-context names no cluster");
  if (httpUrl.read(cluster.server) === undefined || !/^https?:/.test(cluster.server)) {
    throw new Error("its server is not an https:// URL");
  }
  if (cluster.skipTLSVerify && cluster.server.startsWith("https:")) {
    throw new Error(
      "it sets insecure-skip-tls-verify, and portscope always verifies. Give certificate-authority or --tls.ca-file",
    );
  }
  const tokenFile = textOf(named(document.users, config.getCurrentUser()?.name, "user")?.tokenFile);
  const { certFile, keyFile } = config.getCurrentUser() ?? {};
  const tokenPath = tokenFile && resolve(dirname(path), tokenFile);
  for (const file of [cluster.caFile, certFile, keyFile, tokenPath]) if (file) checkInput(file);
  return {
    config,
    server: cluster.server,
    proxy: cluster.proxyUrl ? parseProxy(cluster.proxyUrl, `proxy-url in ${path}`) : undefined,
    tokenFile: tokenPath,
    plugin: takePlugin(config, document, path),
  };
}

async function accessOf({ config, server, proxy, tokenFile, plugin }: Loaded): Promise<ApiAccess> {
  // Like kubectl, never send credentials in the clear.
  if (server.startsWith("http:")) return { server, proxy };
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const headers = Object.fromEntries(
    Object.entries(options.headers ?? {}).map(([name, value]) => [name, String(value).trim()]),
  );
  if (tokenFile) headers.Authorization = `Bearer ${readFileSync(tokenFile, "utf8").trim()}`;
  if (options.auth) headers.Authorization ??= `Basic ${Buffer.from(options.auth).toString("base64")}`;
  const given = headers.Authorization === undefined ? await plugin?.() : undefined;
  if (given?.token) headers.Authorization = `Bearer ${given.token.trim()}`;
  const pems = [options.ca, given?.clientCertificateData ?? options.cert, given?.clientKeyData ?? options.key];
  const [ca, cert, key] = pems.map((pem) => pem?.toString());
  return { server, proxy, headers, ca, cert, key, serverName: options.servername };
}

/** Whatever is wrong with a named file shows now, as bad input. A credential plugin's failure is the collector's. */
async function checkFile(path: string, caFile: string | undefined): Promise<Loaded> {
  try {
    const loaded = loadFile(path);
    if (!loaded.plugin && !loaded.config.getCurrentUser()?.authProvider) {
      secureContextFor({ ...(await accessOf(loaded)), caFile });
    }
    return loaded;
  } catch (error) {
    if (error instanceof InputError) throw error;
    const isTls = /^ERR_(OSSL|SSL)/.test(codeOf(error) ?? "");
    const cause = isTls ? "its client certificate and key are not a sound pair" : messageOf(error);
    throw new InputError(`Cannot use the kubeconfig ${path}: ${cause}.`);
  }
}

/** From the named kubeconfig, else the pod's own. */
export async function loadCredentials(
  kubeconfig: string | undefined,
  caFile: string | undefined,
): Promise<Credentials> {
  let loaded = kubeconfig === undefined ? undefined : await checkFile(kubeconfig, caFile);
  return {
    async access() {
      try {
        loaded ??= kubeconfig === undefined ? loadInCluster() : loadFile(kubeconfig);
        return await accessOf(loaded);
      } catch (error) {
        throw new Error(`Cannot get credentials for the Kubernetes API: ${messageOf(error).trim()}.`);
      }
    },
    forget() {
      loaded = undefined;
    },
  };
}
