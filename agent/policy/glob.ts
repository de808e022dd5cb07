/** `*` is any text and `?` any one character. Never backtracks further than the last `*`, so it cannot hang. */
export function matchesGlob(pattern: string, text: string): boolean {
  let [patternAt, textAt] = [0, 0];
  let retry: { patternAt: number; textAt: number } | undefined;
  while (textAt < text.length) {
    const wanted = pattern[patternAt];
    if (wanted === "*") retry = { patternAt: ++patternAt, textAt };
    else if (wanted === "?" || wanted === text[textAt]) {
      patternAt++;
      textAt++;
    } else if (retry === undefined) return false;
    else [patternAt, textAt] = [retry.patternAt, ++retry.textAt];
  }
  while (pattern[patternAt] === "*") patternAt++;
  return patternAt === pattern.length;
}
