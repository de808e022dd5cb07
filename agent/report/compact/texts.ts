/** Changes each text, but for members whose key `enters` refuses. An unchanged part stays one object, and joins `plain`. */
export const mapTexts = (
  change: (text: string) => string,
  plain: Set<object>,
  enters = (_key: string): unknown => true,
) =>
  function mapped(value: unknown): unknown {
    if (typeof value === "string") return change(value);
    if (typeof value !== "object" || value === null || plain.has(value)) return value;
    let copy: object | undefined;
    for (const [key, member] of Object.entries(value)) {
      const changed = enters(key) ? mapped(member) : member;
      if (changed === member) continue;
      copy ??= Array.isArray(value) ? [...value] : { ...value };
      Reflect.set(copy, key, changed);
    }
    if (copy === undefined) plain.add(value);
    return copy ?? value;
  };
