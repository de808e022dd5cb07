/** Whether two objects have the very same members, but for those named in `ignored`. */
export function haveSameMembers<T extends object>(
  a: T | undefined,
  b: T | undefined,
  ignored: readonly (keyof T)[] = [],
): boolean {
  if (a === b || a === undefined || b === undefined) return a === b;
  for (const key in a) if (a[key] !== b[key] && !ignored.includes(key)) return false;
  for (const key in b) if (a[key] === undefined && b[key] !== undefined && !ignored.includes(key)) return false;
  return true;
}

export function isSameList<T>(a: readonly T[], b: readonly T[]): boolean {
  return a === b || (a.length === b.length && a.every((item, index) => item === b[index]));
}
