import { parseAddress } from "../ip/address.ts";

/** `read` gives undefined for text that is not what `expected` describes. */
export interface ValueType<T> {
  readonly expected: string;
  /** The text may hold a credential, so no message quotes it. */
  readonly isSecret?: true;
  /** What separates the items of a list, if not every comma. */
  readonly separator?: RegExp;
  read(text: string): T | undefined;
}

const DAY_MS = 86_400_000;
const UNIT_MS = [365 * DAY_MS, 7 * DAY_MS, DAY_MS, 3_600_000, 60_000, 1000, 1];
const DURATION = /^(?:(\d+)y)?(?:(\d+)w)?(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?(?:(\d+)ms)?$/;

/** Milliseconds, from a duration as Prometheus writes it: whole numbers, the largest unit first. */
export function parseDuration(text: string): number | undefined {
  const match = text === "" ? null : DURATION.exec(text);
  const total = match && UNIT_MS.reduce((sum, unit, index) => sum + unit * Number(match[index + 1] ?? 0), 0);
  return total !== null && Number.isSafeInteger(total) ? total : undefined;
}

export const interval: ValueType<number> = {
  expected: "a duration of 100ms or more, such as 500ms, 10s or 1m30s",
  read(text) {
    const milliseconds = parseDuration(text.trim());
    return milliseconds !== undefined && milliseconds >= 100 ? milliseconds : undefined;
  },
};

export const count: ValueType<number> = {
  expected: "a whole number",
  read: (text) => (/^\d{1,15}$/.test(text.trim()) ? Number(text) : undefined),
};

export const onOrOff: ValueType<boolean> = {
  expected: "true or false",
  read(text) {
    if (/^(true|yes|on|1)$/i.test(text.trim())) return true;
    return /^(false|no|off|0)$/i.test(text.trim()) ? false : undefined;
  },
};

export function oneOf<Choice extends string>(choices: readonly Choice[]): ValueType<Choice> {
  return {
    expected: `one of ${choices.join(", ")}`,
    read: (text) => choices.find((choice) => choice === text.trim().toLowerCase()),
  };
}

export const httpUrl: ValueType<string> = {
  expected:
    "a URL that starts with http:// or https://, with any / ? # or \\ in its password, and any later @, percent-encoded",
  isSecret: true,
  // A password or a token may hold a comma.
  separator: /,(?=[\s,]*(?:https?:\/\/|$))/i,
  read(text) {
    if (!/^https?:\/\//i.test(text.trim()) || !URL.canParse(text)) return undefined;
    const { host, pathname, search, hash } = new URL(text);
    // With a bare / ? or # in the password, its start would pass for the host and port, which messages name.
    const isMisread = `${pathname}${search}${hash}`.includes("@") || `${host}${pathname}`.includes(",");
    return isMisread ? undefined : text.trim();
  },
};

const HOST_NAME = /^(?![\d.]+$)[\w.-]{1,253}$/;

export interface ListenAddress {
  /** Empty for every address. */
  readonly host: string;
  readonly port: number;
}

/** Brackets are optional and may hold IPv4, since a manifest cannot know the family of the address that it fills in. */
export const listenAddress: ValueType<ListenAddress> = {
  expected: "an address and a port, such as 127.0.0.1:10710 or [::1]:10710",
  read(text) {
    const [, bracketed, bare, port] = /^(?:\[(.+)\]|(.*)):(\d{1,5})$/.exec(text.trim()) ?? [];
    const host = bracketed ?? bare;
    if (host === undefined || Number(port) > 65535) return undefined;
    const isHost = host === "" || HOST_NAME.test(host) || parseAddress(host.replace(/%[\w.-]+$/, "")) !== undefined;
    return isHost ? { host, port: Number(port) } : undefined;
  },
};

export const intervalOrNever: ValueType<number> = {
  expected: `0, or ${interval.expected}`,
  read: (text) => (/^0+(ms|[smh])?$/.test(text.trim()) ? 0 : interval.read(text)),
};
