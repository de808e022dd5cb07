// How portscope proves who it is to Prometheus, Thanos or Alertmanager. The files rotate, so each request reads them.

import { createPrivateKey, X509Certificate } from "node:crypto";
import { attempt } from "../attempt.ts";
import { codeOf, InputError, messageOf } from "../errors.ts";
import { readRegularFile } from "../files.ts";
import { decodeText } from "../input/text.ts";
import type { RequestOptions } from "./request.ts";

export interface IdentityFiles {
  readonly bearerTokenFile?: string | undefined;
  readonly certFile?: string | undefined;
  readonly keyFile?: string | undefined;
}

/** The message never quotes the file, which holds a secret. */
function readSecret(path: string, what: string, isSound: (text: string) => unknown): string {
  let text: string;
  try {
    text = decodeText(readRegularFile(path, 1)).trim();
  } catch (error) {
    const mayBeTheSecret = /^(ENOENT|ENAMETOOLONG)$/.test(codeOf(error) ?? "") && !/^\.*\//.test(path);
    if (mayBeTheSecret)
      throw new InputError(`Cannot read the ${what}: there is no such file. Give its path, not its text.`);
    throw new InputError(`Cannot read the ${what} ${path}: ${codeOf(error) ?? messageOf(error)}.`);
  }
  // OpenSSL's own message would not tell the user what to fix.
  if (attempt(() => isSound(text))) return text;
  throw new InputError(`${path} holds no ${what}.`);
}

function clientCertificate({ certFile, keyFile }: IdentityFiles): RequestOptions {
  if (certFile === undefined && keyFile === undefined) return {};
  if (certFile === undefined || keyFile === undefined)
    throw new InputError("--tls.cert-file and --tls.key-file go together.");
  const cert = readSecret(certFile, "PEM certificate", (pem) => new X509Certificate(pem));
  const key = readSecret(keyFile, "unencrypted PEM key", createPrivateKey);
  if (new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) return { cert, key };
  throw new InputError(`${keyFile} is not the key of the certificate ${certFile}.`);
}

export function readBearerToken(path: string): string {
  return readSecret(path, "bearer token (one word)", (text) => /^[!-~]+$/.test(text));
}

export function identityOf(files: IdentityFiles): RequestOptions {
  const { bearerTokenFile: path } = files;
  const token = path && readBearerToken(path);
  return { ...clientCertificate(files), ...(token && { headers: { authorization: `Bearer ${token}` } }) };
}
