import { createHmac, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

const MAX_WAITING = 8;
const MAX_REFUSALS_REMEMBERED = 256;
/** After a wrong password the next check waits this many times as long as it took: a fifth of a core at most. */
const REST_FACTOR = 4;

export type Login = "accepted" | "refused" | "busy";

/**
 * bcrypt is slow on purpose, so each answer is remembered, one check runs at a time, and each client address has one
 * place in the queue. A scraper that has logged in once never waits behind someone who guesses.
 */
export function createPasswordCheck(
  users: ReadonlyMap<string, string>,
): (authorization: string | undefined, client: string) => Promise<Login> {
  const salt = randomBytes(32);
  const accepted = new Map<string, string>();
  const refused = new Set<string>();
  const waiting = new Map<string, { readonly client: string; readonly login: Promise<Login> }>();
  let turn: Promise<unknown> = Promise.resolve();

  async function verify(user: string, password: string, digest: string): Promise<Login> {
    const { compare } = await import("bcryptjs");
    // An unknown name takes as long as a known one, so that timing does not tell which exist.
    const [decoy = ""] = users.values();
    if ((await compare(password, users.get(user) ?? decoy)) && users.has(user)) {
      accepted.set(user, digest);
      return "accepted";
    }
    if (refused.size >= MAX_REFUSALS_REMEMBERED) refused.clear();
    refused.add(digest);
    return "refused";
  }

  function enqueue(user: string, password: string, digest: string): Promise<Login> {
    let started = 0;
    const login = turn
      .then(() => {
        started = performance.now();
        return verify(user, password, digest);
      })
      .finally(() => waiting.delete(digest));
    const rest = (): Promise<void> => sleep((performance.now() - started) * REST_FACTOR);
    turn = login.then((result) => (result === "refused" ? rest() : undefined), rest);
    return login;
  }

  return async (authorization, client) => {
    const credentials = Buffer.from(/^Basic +(\S+)$/i.exec(authorization ?? "")?.[1] ?? "", "base64").toString();
    const colon = credentials.indexOf(":");
    if (colon < 0) return "refused";
    const user = credentials.slice(0, colon);
    const digest = createHmac("sha256", salt).update(credentials).digest("base64");
    if (accepted.get(user) === digest) return "accepted";
    if (refused.has(digest)) return "refused";

    const underWay = waiting.get(digest);
    if (underWay) return underWay.login;
    if (waiting.size >= MAX_WAITING || [...waiting.values()].some((check) => check.client === client)) return "busy";
    const login = enqueue(user, credentials.slice(colon + 1), digest);
    waiting.set(digest, { client, login });
    return login;
  };
}
