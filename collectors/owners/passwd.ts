/** User names by uid. Of several with one uid the first counts, as for getpwuid(). */
export function parsePasswd(text: string): ReadonlyMap<number, string> {
  const names = new Map<number, string>();
  for (const [, name = "", uid] of text.matchAll(/^([^:\n#+-][^:\n]*):[^:\n]*:(\d+):/gm)) {
    if (!names.has(Number(uid))) names.set(Number(uid), name);
  }
  return names;
}
