import { InputError } from "../errors.ts";
import { httpUrl } from "../input/values.ts";
import { parseAddress } from "../ip/address.ts";
import { addressSet, includesAddress, parseCidr } from "../ip/cidr.ts";
import { LOOPBACK } from "../ip/well-known.ts";

type Environment = Readonly<Record<string, string | undefined>>;

/** Without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[(.*)\]$/, "$1");
}

export function portOf(url: URL): number {
  return Number(url.port || (url.protocol === "https:" ? 443 : 80));
}

/** The `Basic` header value for a URL's user and password, if it has any. */
export function basicAuthorization(url: URL): string | undefined {
  if (url.username === "" && url.password === "") return undefined;
  // A URL is ASCII once parsed. Decoding by byte tolerates a bare % in a password.
  const bytes = `${url.username}:${url.password}`.replace(/%([\da-f]{2})/gi, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  return `Basic ${Buffer.from(bytes, "latin1").toString("base64")}`;
}

/** The error names the setting but never quotes it, since it may hold a password. */
export function parseProxy(text: string, setting: string): URL {
  const withScheme = text.includes("://") ? text.trim() : `http://${text.trim()}`;
  if (httpUrl.read(withScheme) === undefined) {
    throw new InputError(
      `${setting} is not an http:// or https:// URL. Percent-encode any special character in its password.`,
    );
  }
  return new URL(withScheme);
}

function isLoopback(host: string): boolean {
  return host === "localhost" || includesAddress(LOOPBACK, host);
}

function entryCovers(entry: string, target: URL): boolean {
  const host = hostOf(target).replace(/\.$/, "");
  if (entry === "*") return true;
  if (parseCidr(entry) !== undefined) return includesAddress(addressSet([entry]), host);
  const [, name = entry, port] = /^(.+):(\d+)$/.exec(entry) ?? [];
  if (port !== undefined && Number(port) !== portOf(target)) return false;
  const bare = name.replace(/^\[(.*)\]$/, "$1");
  if (parseAddress(host) !== undefined) return includesAddress(addressSet([bare]), host);
  const domain = bare.replace(/^\*?\./, "").replace(/\.$/, "");
  return domain !== "" && (host === domain || host.endsWith(`.${domain}`));
}

/** The proxy that the environment names for `target`. NO_PROXY takes names, domains, addresses and CIDRs. */
export function proxyFor(target: URL, environment: Environment = process.env): URL | undefined {
  const names = target.protocol === "https:" ? ["HTTPS_PROXY", "https_proxy"] : ["HTTP_PROXY", "http_proxy"];
  const name = names.find((candidate) => environment[candidate]?.trim());
  if (name === undefined) return undefined;
  const exemptions = (environment.NO_PROXY || environment.no_proxy || "").toLowerCase().split(/[\s,]+/);
  if (exemptions.some((entry) => entryCovers(entry, target))) return undefined;
  const proxy = parseProxy(environment[name] ?? "", name);
  // A proxy on another machine would reach its own loopback, not ours.
  return isLoopback(hostOf(target)) && !isLoopback(hostOf(proxy)) ? undefined : proxy;
}
