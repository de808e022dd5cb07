import { bpf } from "./bpf/registration.ts";
import { containers } from "./containers/registration.ts";
import { ipvs } from "./ipvs/registration.ts";
import { kubernetes } from "./kubernetes/registration.ts";
import { netfilter } from "./netfilter/registration.ts";
import { network } from "./network/registration.ts";
import { openflow } from "./openflow/registration.ts";
import { owners } from "./owners/registration.ts";
import type { PartsOf } from "./registration.ts";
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

export type CollectorName = (typeof COLLECTORS)[number]["name"];

export const COLLECTOR_NAMES = COLLECTORS.map(({ name }) => name);

export type Parts = PartsOf<(typeof COLLECTORS)[number]>;
