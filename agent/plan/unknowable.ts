/** What the change would do cannot be told. The message says why, in whole sentences. */
export class Unknowable extends Error {}
