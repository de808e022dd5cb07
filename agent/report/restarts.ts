// The kernel gives a client another port each time. A program that has the same one after a restart has asked for it.

/** The pid that holds each of one owner's UDP ports. */
type PidsByPort = ReadonlyMap<number, number>;

/** Among this many pairs of an old port and a new one, two are equal by chance less than once in a hundred times. */
const MOST_PAIRS = 256;
/** Among more, it is no chance only if nearly all come back. */
const NEARLY_ALL = 0.9;

/** The ports that one owner holds again, in another process. */
export function reboundPorts(before: PidsByPort, after: PidsByPort): number[] {
  const ended = [...before].filter(([port, pid]) => after.get(port) !== pid);
  const started = [...after].filter(([port, pid]) => before.get(port) !== pid);
  const again = started.map(([port]) => port).filter((port) => before.has(port));
  const isChance = ended.length * started.length > MOST_PAIRS && again.length < NEARLY_ALL * started.length;
  return isChance ? [] : again;
}
