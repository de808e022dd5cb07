// What keeps passwords, tokens and keys out of messages.

const HIDDEN = "***";

/** One word that a user gave, without whatever may be a URL's user, password or query. */
export function wordWithoutCredentials(word: string): string {
  // A password may hold a ?, and a query an @. With both, any part of the word may be secret.
  const rest = /\?.*@/s.test(word) ? "" : word.replace(/^.*@/s, "@").replace(/\?.+/s, `?${HIDDEN}`);
  return /@/.test(word) ? `${/^\w+:\/\//.exec(word)?.[0] ?? ""}${HIDDEN}${rest}` : rest;
}

/** As it is, in base64 as a kubeconfig has it, and a JSON Web Token, as Kubernetes gives to a ServiceAccount. */
const KEY_OR_TOKEN = /-----BEGIN [A-Z ]*PRIVATE KEY.*|LS0tLS1CRUdJTi[\w+/=]*|eyJ[\w-]+\.eyJ[\w.-]+/gs;

/**
 * The last check on every message. Messages name files, and a URL, a key or a token is easily given where a file's name
 * was expected. Joining it to a folder leaves a URL with one slash.
 */
export function withoutCredentials(message: string): string {
  return message.replace(KEY_OR_TOKEN, HIDDEN).replace(/\bhttps?:\/\S+/gi, wordWithoutCredentials);
}

/** A server's error page may repeat the request, as a proxy's does. */
export function withoutSecrets(text: string, secrets: readonly string[]): string {
  const longestFirst = secrets.filter(Boolean).sort((a, b) => b.length - a.length);
  return longestFirst.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text);
}
