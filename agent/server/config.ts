import { X509Certificate } from "node:crypto";
import { dirname, resolve } from "node:path";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import { InputError, messageOf } from "../../lib/errors.ts";
import { readRegularFile } from "../../lib/files.ts";
import { MEBIBYTE, readDocument } from "../../lib/input/document.ts";
import {
  CLIENT_AUTH,
  CURVES,
  intervalMsOf,
  TLS_VERSIONS,
  TLS12_CIPHERS,
  type TlsSection,
  turnsTlsOn,
  webConfigSchema,
} from "./config-schema.ts";

export interface ClientRules {
  readonly requested: boolean;
  readonly required: boolean;
  readonly verified: boolean;
  readonly allowedNames?: readonly string[] | undefined;
}

export interface WebConfig {
  readonly tls?: { readonly context: SecureContextOptions; readonly clients: ClientRules } | undefined;
  /** Name to bcrypt hash. */
  readonly users: ReadonlyMap<string, string>;
  readonly headers: Readonly<Record<string, string | undefined>>;
  readonly rateLimit?: { readonly intervalMs: number; readonly burst: number } | undefined;
}

type ReadPem = (key: "cert" | "key" | "client_ca") => string | undefined;

function contextOf(section: TlsSection, pem: ReadPem): SecureContextOptions {
  const openSslNames: Readonly<Record<string, string>> = TLS12_CIPHERS;
  const ciphers = section.cipher_suites?.map((name) => openSslNames[name] ?? name).join(":");
  const ecdhCurve = section.curve_preferences?.map((name) => CURVES[name]).join(":");
  const context = {
    cert: pem("cert"),
    key: pem("key"),
    ca: pem("client_ca"),
    minVersion: TLS_VERSIONS[section.min_version ?? "TLS12"],
    maxVersion: TLS_VERSIONS[section.max_version ?? "TLS13"],
    honorCipherOrder: section.prefer_server_cipher_suites ?? true,
    ...(ciphers && { ciphers }),
    ...(ecdhCurve && { ecdhCurve }),
  };
  // Throws when the key is not the certificate's.
  createSecureContext(context);
  return context;
}

/**
 * `willRead` is called for each certificate or key file before it is read, so that it can be watched even if it is bad.
 */
export async function loadWebConfig(path: string, willRead: (file: string) => void = () => {}): Promise<WebConfig> {
  const document = await readDocument(path, webConfigSchema, {
    what: "web config",
    maxBytes: MEBIBYTE,
    format: "yaml",
    hideValues: true,
    mayBeEmpty: true,
  });
  const section = document?.tls_server_config;

  const pem: ReadPem = (key) => {
    const name = section?.[`${key}_file`];
    const file = name === undefined ? undefined : resolve(dirname(path), name);
    try {
      if (file !== undefined) willRead(file);
      const text = file === undefined ? section?.[key] : readRegularFile(file, 1).toString();
      if (text === undefined) return undefined;
      if (!text.includes("-----BEGIN ")) throw new Error(`${file ?? "its value"} is not in PEM format`);
      // OpenSSL takes a damaged CA file for an empty one.
      if (key !== "key") new X509Certificate(text);
      return text;
    } catch (error) {
      throw new InputError(`${path}: tls_server_config.${key}${file ? "_file" : ""}: ${messageOf(error)}`);
    }
  };

  function tlsOf(tls: TlsSection): WebConfig["tls"] {
    try {
      const clients = {
        ...CLIENT_AUTH[tls.client_auth_type ?? "NoClientCert"],
        allowedNames: tls.client_allowed_sans ?? undefined,
      };
      return { context: contextOf(tls, pem), clients };
    } catch (error) {
      if (error instanceof InputError) throw error;
      throw new InputError(`${path}: tls_server_config: the certificate and key are unusable: ${messageOf(error)}`);
    }
  }

  const intervalMs = intervalMsOf(document?.rate_limit?.interval ?? "0");
  return {
    tls: section && turnsTlsOn(section) ? tlsOf(section) : undefined,
    users: new Map(Object.entries(document?.basic_auth_users ?? {})),
    headers: document?.http_server_config?.headers ?? {},
    rateLimit:
      document?.rate_limit && intervalMs ? { intervalMs, burst: Math.max(1, document.rate_limit.burst) } : undefined,
  };
}

/** Where a config that the toolkit accepts protects less than it seems to. */
export function weaknessOf({ tls, users }: WebConfig): string | undefined {
  if (tls === undefined) return users.size === 0 ? "sets neither TLS nor a password" : undefined;
  const { verified, allowedNames } = tls.clients;
  if (verified && tls.context.ca === undefined) return "has no client CA, so any public CA's certificate is let in";
  return !verified && (allowedNames ?? tls.context.ca) !== undefined
    ? "does not verify client certificates: that takes client_auth_type: RequireAndVerifyClientCert"
    : undefined;
}

/** What `next` would switch off. A file that is caught half written looks just like one that does so on purpose. */
export function protectionLost(current: WebConfig, next: WebConfig): string | undefined {
  const protections: Readonly<Record<string, (config: WebConfig) => unknown>> = {
    TLS: ({ tls }) => tls,
    "client certificates": ({ tls }) => tls?.clients.required,
    "the verification of client certificates": ({ tls }) => tls?.clients.verified,
    "the client CA": ({ tls }) => tls?.context.ca,
    client_allowed_sans: ({ tls }) => tls?.clients.allowedNames,
    passwords: ({ users }) => users.size > 0,
  };
  return Object.entries(protections).find(([, has]) => has(current) && !has(next))?.[0];
}
