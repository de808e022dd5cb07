import { X509Certificate } from "node:crypto";
import tls, { type SecureContext } from "node:tls";
import { attempt } from "../attempt.ts";
import { codeOf, InputError, messageOf } from "../errors.ts";
import { readRegularFile } from "../files.ts";

const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
const MAX_BUNDLE_MEBIBYTES = 8;
const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
/** One for the API server and one for everything else, with room for a rotation. */
const MAX_CONTEXTS = 3;

export interface TlsSettings {
  /** `--tls.ca-file` */
  readonly caFile?: string | undefined;
  /** PEM text: one more CA, and a client certificate with its key. */
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

function readBundle(path: string): string {
  return readRegularFile(path, MAX_BUNDLE_MEBIBYTES).toString("latin1");
}

function optionalBundle(path: string | undefined): string | undefined {
  return path ? attempt(() => readBundle(path)) : undefined;
}

/** Node drops its own roots, NODE_EXTRA_CA_CERTS too, once it is given any CA. */
function systemAuthorities(): string[] {
  let bundle = optionalBundle(process.env.SSL_CERT_FILE);
  for (const path of SYSTEM_BUNDLES) bundle ||= optionalBundle(path);
  return [bundle || tls.rootCertificates.join("\n"), optionalBundle(process.env.NODE_EXTRA_CA_CERTS) ?? ""];
}

function readCaFile(path: string): string[] {
  let text: string;
  try {
    text = readBundle(path);
  } catch (error) {
    throw new InputError(`Cannot read --tls.ca-file ${path}: ${codeOf(error) ?? messageOf(error)}.`);
  }
  const certificates = text.match(PEM_CERTIFICATE);
  if (certificates === null) throw new InputError(`--tls.ca-file ${path} holds no PEM certificate.`);
  return certificates;
}

/** Throws an InputError unless the file holds sound certificates. OpenSSL would skip a damaged one in silence. */
export function checkCaFile(path: string): void {
  for (const [index, pem] of readCaFile(path).entries()) {
    if (attempt(() => new X509Certificate(pem)) === undefined) {
      throw new InputError(`Certificate ${index + 1} in --tls.ca-file ${path} is damaged.`);
    }
  }
}

const contexts = new Map<string, SecureContext>();

/** The CA file is read each time, so that it may be replaced; the costly parsing is done only when it was. */
export function secureContextFor({ caFile, ca, cert, key }: TlsSettings): SecureContext {
  const extra = [...(caFile === undefined ? [] : readCaFile(caFile)), ca ?? ""];
  const identity = [...extra, cert, key].join("\n");
  let context = contexts.get(identity);
  if (context === undefined) {
    if (caFile !== undefined) checkCaFile(caFile);
    context = tls.createSecureContext({ ca: [...systemAuthorities(), ...extra].filter(Boolean), cert, key });
    if (contexts.size >= MAX_CONTEXTS) contexts.clear();
    contexts.set(identity, context);
  }
  return context;
}
