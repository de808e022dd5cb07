import * as z from "zod";
import { optional } from "../../lib/input/optional.ts";
import { parseDuration } from "../../lib/input/values.ts";

/** Go's names, which the format uses, and OpenSSL's. */
// TLS 1.0 and 1.1 may be named as the minimum, but are never negotiated.
export const TLS_VERSIONS = { TLS10: "TLSv1.2", TLS11: "TLSv1.2", TLS12: "TLSv1.2", TLS13: "TLSv1.3" } as const;
export const CURVES = { X25519: "X25519", CurveP256: "P-256", CurveP384: "P-384", CurveP521: "P-521" } as const;
export const TLS12_CIPHERS = {
  TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256: "ECDHE-ECDSA-AES128-GCM-SHA256",
  TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384: "ECDHE-ECDSA-AES256-GCM-SHA384",
  TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256: "ECDHE-ECDSA-CHACHA20-POLY1305",
  TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA: "ECDHE-ECDSA-AES128-SHA",
  TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA: "ECDHE-ECDSA-AES256-SHA",
  TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256: "ECDHE-RSA-AES128-GCM-SHA256",
  TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384: "ECDHE-RSA-AES256-GCM-SHA384",
  TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256: "ECDHE-RSA-CHACHA20-POLY1305",
  TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA: "ECDHE-RSA-AES128-SHA",
  TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA: "ECDHE-RSA-AES256-SHA",
  TLS_RSA_WITH_AES_128_GCM_SHA256: "AES128-GCM-SHA256",
  TLS_RSA_WITH_AES_256_GCM_SHA384: "AES256-GCM-SHA384",
  TLS_RSA_WITH_AES_128_CBC_SHA: "AES128-SHA",
  TLS_RSA_WITH_AES_256_CBC_SHA: "AES256-SHA",
} as const;
const TLS13_CIPHERS = ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"] as const;

export const CLIENT_AUTH = {
  NoClientCert: { requested: false, required: false, verified: false },
  RequestClientCert: { requested: true, required: false, verified: false },
  RequireAnyClientCert: { requested: true, required: true, verified: false },
  RequireClientCert: { requested: true, required: true, verified: false },
  VerifyClientCertIfGiven: { requested: true, required: false, verified: true },
  RequireAndVerifyClientCert: { requested: true, required: true, verified: true },
} as const;

const BCRYPT_HASH = /^\$2[aby]\$(0[4-9]|1[0-4])\$[./A-Za-z0-9]{53}$/;

const keysOf = <T extends object>(table: T): (keyof T & string)[] => Object.keys(table) as (keyof T & string)[];
const text = optional(z.string());
const headerValue = z
  .string()
  .regex(/^[\t\x20-\x7e]+$/, "must be one line of ASCII")
  .optional();

const tlsSchema = z
  .strictObject({
    cert: text,
    cert_file: text,
    key: text,
    key_file: text,
    client_ca: text,
    client_ca_file: text,
    client_auth_type: optional(z.enum(keysOf(CLIENT_AUTH))),
    client_allowed_sans: z.array(z.string()).nullish(),
    min_version: optional(z.enum(keysOf(TLS_VERSIONS))),
    max_version: optional(z.enum(["TLS12", "TLS13"])),
    cipher_suites: z.array(z.enum([...keysOf(TLS12_CIPHERS), ...TLS13_CIPHERS])).nullish(),
    prefer_server_cipher_suites: z.boolean().nullish(),
    curve_preferences: z.array(z.enum(keysOf(CURVES))).nullish(),
  })
  .superRefine((tls, context) => {
    if (!turnsTlsOn(tls)) return;
    const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    for (const key of ["cert", "key"] as const) {
      if (!tls[key] && !tls[`${key}_file`]) refuse(`${key}_file`, "is needed for TLS");
    }
    const { requested, required } = CLIENT_AUTH[tls.client_auth_type ?? "NoClientCert"];
    if ((tls.client_ca ?? tls.client_ca_file) && !requested) {
      refuse("client_auth_type", "must be RequireAndVerifyClientCert to use a client CA");
    }
    if (tls.client_allowed_sans && !required) {
      refuse("client_allowed_sans", "needs client_auth_type: RequireAndVerifyClientCert");
    }
    if (tls.min_version === "TLS13" && tls.max_version === "TLS12") refuse("min_version", "is above max_version");
  });

/** The other keys only tune TLS, and without these the toolkit serves plain HTTP. */
export function turnsTlsOn(section: Readonly<Record<string, unknown>>): boolean {
  return Object.entries(section).some(([key, value]) => value && /^(cert|key|client_ca|client_auth)/.test(key));
}

const GO_UNIT_MS: Readonly<Record<string, number>> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 3.6e6 };
const GO_DURATION_PART = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/g;

/** Go's durations also have fractions, and smaller units than Prometheus's. */
export function intervalMsOf(written: string): number | undefined {
  if (written.replace(GO_DURATION_PART, "") !== "") return written === "0" ? 0 : parseDuration(written);
  const parts = [...written.matchAll(GO_DURATION_PART)];
  return parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (GO_UNIT_MS[unit] ?? 0), 0);
}

const sectionsSchema = z.strictObject({
  tls_server_config: tlsSchema.nullish(),
  http_server_config: z
    .strictObject({
      // TLS settles on the protocol, so a client that offers HTTP/2 gets HTTP/1.1 either way.
      http2: z.boolean().nullish(),
      headers: z
        .strictObject({
          "Content-Security-Policy": headerValue,
          "Strict-Transport-Security": headerValue,
          "X-Content-Type-Options": headerValue,
          "X-Frame-Options": headerValue,
          "X-XSS-Protection": headerValue,
        })
        .nullish(),
    })
    .nullish(),
  basic_auth_users: z
    .record(
      z.string().regex(/^[^:]+$/, "cannot hold a colon"),
      z.string().regex(BCRYPT_HASH, "must be a bcrypt hash of cost 4 to 14"),
    )
    .nullish(),
  rate_limit: z
    .strictObject({
      interval: z.coerce
        .string()
        .refine((value) => intervalMsOf(value) !== undefined, "must be a duration such as 1s")
        .default("0"),
      burst: z.coerce.number().int().min(0, "is not a whole number from 0 up").default(1),
    })
    .nullish(),
});

/** The Prometheus exporter-toolkit's format. */
export const webConfigSchema = sectionsSchema.nullable();

export type TlsSection = z.infer<typeof tlsSchema>;
