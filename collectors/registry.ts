import { bpf } from "./bpf/registration.ts";
import { connections } from "./connections/registration.ts";
import { containers } from "./containers/registration.ts";
import { ipvs } from "./ipvs/registration.ts";
import { kubernetes } from "./kubernetes/registration.ts";
import { netfilter } from "./netfilter/registration.ts";
import { network } from "./network/registration.ts";
import { openflow } from "./openflow/registration.ts";
import { owners } from "./owners/registration.ts";
import type { PartsOf } from "./registration.ts";
import { rulecopy } from "./rulecopy/registration.ts";
import { selinux } from "./selinux/registration.ts";
import { sockets } from "./sockets/registration.ts";

/** In the order in which reports list them. Add a new one at the end. */
// biome-ignore format: one line a collector
export const COLLECTORS = [
  sockets,
  owners,
  selinux,
  network,
  netfilter,
  ipvs,
  kubernetes,
  containers,
  openflow,
  bpf,
] as const;

/** Only the commands that use one run it. No verdict rests on them, so no report lists them or is incomplete for them. */
export const ON_REQUEST = [connections, rulecopy] as const;

export const ALL_COLLECTORS = [...COLLECTORS, ...ON_REQUEST] as const;

export type CollectorName = (typeof ALL_COLLECTORS)[number]["name"];

export const COLLECTOR_NAMES = COLLECTORS.map(({ name }) => name);

export type Parts = PartsOf<(typeof ALL_COLLECTORS)[number]>;
