import { createHash, timingSafeEqual } from "node:crypto";
import { messageOf } from "../../lib/errors.ts";
import { readBearerToken } from "../../lib/http/identity.ts";
import { createFaultLog, type Logger } from "../../lib/log.ts";

/** Judges an Authorization header. One of another scheme, such as Basic, holds no token. */
export type TokenCheck = (authorization: string | undefined) => "right" | "wrong" | "none";

/** Digests are all of one length, so the time that a comparison takes does not tell the token's. */
const digestOf = (token: string): Buffer => createHash("sha256").update(token).digest();

/** Throws if the file holds no token now. It is read on each request, so a revoked token fails at once. */
export function createTokenCheck(path: string, log: Logger): TokenCheck {
  readBearerToken(path);
  const reading = createFaultLog(log, `${path} holds a bearer token again.`);

  function isRight(shown: string): boolean {
    try {
      const token = readBearerToken(path);
      reading.holds();
      return timingSafeEqual(digestOf(shown), digestOf(token));
    } catch (error) {
      reading.fails(`Refusing every token. ${messageOf(error)}`);
      return false;
    }
  }

  return (authorization = "") => {
    const bearer = /^Bearer(?:\s+(.*))?$/i.exec(authorization);
    if (!bearer) return "none";
    return isRight(bearer[1] ?? "") ? "right" : "wrong";
  };
}
