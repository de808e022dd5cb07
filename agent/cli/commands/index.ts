import type { Command } from "../command.ts";
import { FLAGS, type Flag } from "../flags.ts";
import { checkManifests } from "./check-manifests.ts";
import { checkPolicy } from "./check-policy.ts";
import { completion } from "./completion.ts";
import { diff } from "./diff.ts";
import { explain } from "./explain.ts";
import { firewall } from "./firewall.ts";
import { fleet } from "./fleet.ts";
import { gather } from "./gather.ts";
import { learn } from "./learn.ts";
import { plan } from "./plan.ts";
import { serve } from "./serve.ts";
import { snapshot } from "./snapshot.ts";

/** A new command is one line here. Help, completion, variables and the launcher all follow from it. */
export const NAMED_COMMANDS: readonly Command[] = [
  explain,
  learn,
  firewall,
  plan,
  checkPolicy,
  checkManifests,
  snapshot,
  diff,
  gather,
  fleet,
  serve,
  completion,
];

const ownFlags = NAMED_COMMANDS.flatMap(({ word, ownFlags = {} }) =>
  Object.entries(ownFlags).map(([name, flag]): [string, Flag] => [name, { ...flag, group: `Only for ${word}` }]),
);

/** The shared flags, and each command's own. */
export const ALL_FLAGS: ReadonlyMap<string, Flag> = new Map([...Object.entries(FLAGS), ...ownFlags]);
