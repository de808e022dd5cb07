/** The `{ protocol, low, high, type }` entries that `seinfo --portcon` printed. */
export function parsePortcons(text) {
  return [...text.matchAll(/portcon (\w+) (\d+)(?:-(\d+))? \w+:\w+:(\w+)/g)].map(([, protocol, low, high, type]) => ({
    protocol,
    low: Number(low),
    high: Number(high ?? low),
    type,
  }));
}

/** seinfo sorts its entries as text. The policy compiler puts the narrowest first, so that is the one that counts. */
export function seinfoPortType(portcons, protocol, port) {
  return portcons
    .filter((entry) => entry.protocol === protocol && entry.low <= port && port <= entry.high)
    .sort((a, b) => a.high - a.low - (b.high - b.low))[0]?.type;
}
