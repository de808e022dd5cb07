/** The bytes are not a policy that we can read. */
export class PolicyFormatError extends Error {}

/** Steps through a binary SELinux policy. It has no index, and its numbers are little-endian on every machine. */
export class PolicyReader {
  readonly #bytes: Buffer;
  #offset = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  /** Gives the offset of what was skipped. */
  skip(length: number): number {
    const start = this.#offset;
    this.#offset += length;
    if (this.#offset > this.#bytes.length) throw new PolicyFormatError("it ends too soon");
    return start;
  }

  skipWords(count: number): void {
    this.skip(count * 4);
  }

  halfWord(): number {
    return this.#bytes.readUInt16LE(this.skip(2));
  }

  word(): number {
    return this.#bytes.readUInt32LE(this.skip(4));
  }

  text(length: number): string {
    return this.#bytes.toString("latin1", this.skip(length), this.#offset);
  }

  /** Every entry takes up bytes, so a false count ends with the file. */
  repeat(count: number, readEntry: () => void): void {
    for (let left = count; left > 0; left--) readEntry();
  }

  list(readEntry: () => void): void {
    this.repeat(this.word(), readEntry);
  }

  /** An entry that starts with the length of its name, which follows `words` other words. */
  skipNamed(words: number): void {
    this.skip(this.word() + words * 4);
  }

  skipBitmap(): void {
    // Each bitmap repeats its unit, which shows at once if we have lost our place.
    if (this.word() !== 64) throw new PolicyFormatError("it holds a malformed bitmap");
    this.skipWords(1);
    this.skipWords(this.word() * 3);
  }

  skipLevel(): void {
    this.skipWords(1);
    this.skipBitmap();
  }

  skipRange(): void {
    const levels = this.word();
    if (levels !== 1 && levels !== 2) throw new PolicyFormatError("it holds a malformed range");
    this.skipWords(levels);
    this.repeat(levels, () => this.skipBitmap());
  }
}
