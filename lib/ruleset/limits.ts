// Whether a client gets past a rate limit. That depends on what was sent just before, which the client may choose.
import { fixed, SOMETIMES } from "./build.ts";
import type { Condition } from "./model.ts";

export type Passage = boolean | "sometimes";

/** In packets: a limit with this rate a second and this burst is only ever reached by a flood. */
const FLOOD = 1000;

export interface RateLimit {
  readonly perSecond: number;
  readonly burst: number;
  /** It matches the packets above the rate, and not those within it. */
  readonly isOver: boolean;
}

export function passageOf({ perSecond, burst, isOver }: RateLimit): Passage {
  return perSecond >= FLOOD && burst >= FLOOD ? !isOver : "sometimes";
}

export function passesAll(passages: readonly Passage[]): Passage {
  return passages.includes(false) ? false : passages.includes("sometimes") ? "sometimes" : true;
}

export function conditionOf(passage: Passage): Condition {
  return passage === "sometimes" ? SOMETIMES : fixed(passage);
}
