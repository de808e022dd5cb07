// Reads the ingress policy of Cilium's host endpoint.
import { isDeepStrictEqual } from "node:util";
import { readU32 } from "../../netlink/bytes.ts";
import type { NetworkFacts } from "../../network/facts.ts";
import type { FileTree } from "../../node/files.ts";
import type { BpfMap } from "../syscall.ts";
import type { HostFirewall } from "./facts.ts";
import { hostAddresses, networksIn } from "./identities.ts";
import { LAYOUTS, type Maps } from "./maps.ts";
import { auditModeOf, type CiliumSettings } from "./settings.ts";

/** Nodes and pods come and go without a change to the policy. */
const PLACE_AGAIN_MS = 60_000;

/** The prefix length is 40 for any protocol, 48 for any port of one, and 64 for one port. */
const KEY = { identity: 4, direction: 8, protocol: 9, port: 10, size: 12, bits: 64 } as const;
const VALUE = { flags: 2, precedence: 4, sizeWithPrecedence: 12 } as const;
const DENY = 1;
const EGRESS = 1;

function ingressRules(map: BpfMap): HostFirewall["rules"] {
  const { keys, values } = map.readAll();
  const rules: HostFirewall["rules"] = [];
  for (let key = 0, value = 0; key < keys.length; key += KEY.size, value += map.valueSize) {
    if (keys.readUInt8(key + KEY.direction) & EGRESS) continue;
    const anyBits = Math.min(16, KEY.bits - readU32(keys, key));
    const first = (keys.readUInt16BE(key + KEY.port) >> anyBits) << anyBits;
    rules.push({
      identity: readU32(keys, key + KEY.identity),
      protocolNumber: keys.readUInt8(key + KEY.protocol),
      ports: [first, first + 2 ** anyBits - 1],
      deny: (values.readUInt8(value + VALUE.flags) & DENY) !== 0,
      precedence: map.valueSize === VALUE.sizeWithPrecedence ? readU32(values, value + VALUE.precedence) : 0,
    });
  }
  return rules;
}

function allowsAll(rules: HostFirewall["rules"]): boolean {
  return rules.every(({ deny }) => !deny) && rules.some((rule) => rule.identity === 0 && rule.protocolNumber === 0);
}

/** The host endpoint's number changes from boot to boot. Its table of programs is the one pin that tells it. */
function hostEndpoint({ pins }: Maps): number | undefined {
  const numbers = pins
    .flatMap((pin) => /^cilium_calls_hostns_(\d+)$/.exec(pin)?.[1] ?? [])
    .filter((number) => pins.some((pin) => pin.startsWith(LAYOUTS.policy.stem) && pin.endsWith(`_${number}`)));
  return numbers.length === 1 ? Number(numbers[0]) : undefined;
}

export type HostFirewallReader = (
  maps: Maps,
  settings: CiliumSettings,
  network: NetworkFacts,
) => HostFirewall | undefined;

export function createHostFirewallReader(root: FileTree | undefined): HostFirewallReader {
  let last: { readonly signs: unknown; readonly at: number; readonly firewall: HostFirewall } | undefined;
  return (maps, settings, network) => {
    if (settings.hostFirewall === false) return undefined;
    const endpoint = hostEndpoint(maps);
    if (endpoint === undefined && settings.hostFirewall) throw new Error("the host's policy map was not found");
    if (endpoint === undefined || (auditModeOf(root, endpoint) ?? settings.auditMode)) return undefined;
    const rules = maps.open(LAYOUTS.policy, ingressRules, endpoint);
    if (rules === undefined || allowsAll(rules)) return undefined;

    const signs = [rules, settings, network];
    if (last !== undefined && isDeepStrictEqual(signs, last.signs) && performance.now() - last.at < PLACE_AGAIN_MS)
      return last.firewall;
    const hasAggregates = maps.pins.some((pin) => pin.startsWith(`${LAYOUTS.policy.stem}_v3_`));
    const firewall = maps.open(LAYOUTS.ipcache, (ipcache) => ({
      certain: settings.hostFirewall === true,
      addresses: hostAddresses(ipcache, network),
      rules,
      networks: networksIn(ipcache, rules, settings, hasAggregates),
    }));
    if (firewall === undefined) throw new Error(`${LAYOUTS.ipcache.stem} is not pinned`);
    last = { signs, at: performance.now(), firewall };
    return firewall;
  };
}
