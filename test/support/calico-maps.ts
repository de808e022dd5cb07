// Felix's maps and program for a made-up node with one IPv4 interface, in the form that test/lab/support/bpf.py loads.
const [HASH, PROGRAMS, TRIE] = [1, 3, 11];

const number = (value, bytes) =>
  value
    .toString(16)
    .padStart(2 * bytes, "0")
    .match(/../g)
    .reverse()
    .join("");
const address = (text) => Buffer.from(text.split(".").map(Number)).toString("hex");

function map(name, typeNumber, keySize, valueSize, entries = []) {
  return { pin: `/sys/fs/bpf/tc/globals/${name}`, typeNumber, keySize, valueSize, maxEntries: 65536, entries };
}

/** Each Service is `{ id, frontEnds, backends }`, and each of those `[address, port]`. All are TCP. */
export function natMaps(services) {
  const frontEnds = services.flatMap(({ id, frontEnds, backends }) =>
    frontEnds.map(([host, port]) => ({
      key: `${number(56, 4)}${address(host)}${number(port, 2)}06${number(0, 5)}`,
      value: `${number(id, 4)}${number(backends.length, 4)}${number(0, 12)}`,
    })),
  );
  const backends = services.flatMap(({ id, backends }) =>
    backends.map(([host, port], ordinal) => ({
      key: number(id, 4) + number(ordinal, 4),
      value: address(host) + number(port, 4),
    })),
  );
  return [map("cali_v4_nat_be", HASH, 8, 8, backends), map("cali_v4_nat_fe3", TRIE, 16, 20, frontEnds)];
}

/** `blocks` are the /26 networks of other nodes' pods. The program passes every packet on: it is there to be found. */
export function calicoOn(device, index, own, blocks, services) {
  const route = (host, length, flags) => ({ key: number(length, 4) + address(host), value: number(flags, 8) });
  const served = { key: number(index, 4), value: number(0x02, 20) + "ff".repeat(32) };
  return {
    maps: [
      ...natMaps(services),
      map("cali_v4_routes", TRIE, 8, 8, [route(own, 32, 0x18), ...blocks.map((block) => route(block, 26, 0x04))]),
      map("cali_v4_fsafes2", TRIE, 12, 4),
      map("cali_iface4", HASH, 4, 52, [served]),
      map("cali_jump_ing2", PROGRAMS, 4, 4),
      map("xdp_cali_jump3", PROGRAMS, 4, 4),
    ],
    programs: [{ hook: "tcx", device, does: "nothing", pin: `/sys/fs/bpf/tcx/${device}_ingress` }],
  };
}
