import assert from "node:assert/strict";
import { nft } from "./rig.ts";
import { useRig } from "./suite.ts";

const base = (type, hook, priority) => (rules) =>
  `type ${type} hook ${hook} priority ${priority}; th sport 8000-8010 accept; ${rules};`;
const [natChain, inputChain, rawChain] = [
  base("nat", "prerouting", -100),
  base("filter", "input", 0),
  base("filter", "prerouting", -300),
];
const TRACKS = "table inet tracks { chain c { type filter hook forward priority 0; ct state invalid accept; }; }";

/** Base chains of one priority, each for a table of its own, and other rules. The order decides a verdict. */
const TIES = {
  "a NAT chain waits for another's mark": [
    [natChain("tcp dport 8007 meta mark set 1"), natChain("meta mark 1 meta l4proto tcp redirect to :8001")],
  ],
  "a NAT chain drops what another has not marked": [
    [natChain("tcp dport 8001 meta mark set 1"), natChain("tcp dport 8001 meta mark 0 drop")],
    TRACKS,
  ],
  "a translation keeps another NAT chain from marking": [
    [natChain("tcp dport 8007 meta mark set 1"), natChain("tcp dport 8007 redirect to :8001")],
    `table inet later { chain c { ${inputChain("meta mark 1 drop")} }; }`,
  ],
  "two NAT chains mark one packet": [
    [1, 2].map((mark) => natChain(`tcp dport 8001 meta mark set ${mark}`)),
    `${TRACKS}; table inet later { chain c { ${inputChain("meta mark 1 drop")} }; }`,
  ],
  "one order in six lets the packet pass": [
    ["meta mark 1 meta mark set 2", "meta mark set 1", "meta mark != 2 drop"].map((rule) =>
      inputChain(`tcp dport 8001 ${rule}`),
    ),
  ],
  "a port is rewritten before or after it is dropped": [
    [rawChain("udp dport 8007 drop"), rawChain("udp dport 8007 udp dport set 8001")],
    `table inet others {
      chain direct { type filter hook prerouting priority -400; udp dport 8001 drop; }
      chain replies { type filter hook output priority 0; udp sport 8001 udp sport set 8007; }
    }`,
  ],
};

function ordersOf(items) {
  if (items.length < 2) return [items];
  return items.flatMap((item, index) => ordersOf(items.toSpliced(index, 1)).map((rest) => [item, ...rest]));
}

describe("chains that share a priority", () => {
  const rig = useRig();

  for (const [name, [chains, others = ""]] of Object.entries(TIES)) {
    it(`get no wrong verdict, whichever runs first, where ${name}`, async () => {
      // The listing is the same each time: it follows the order in which the tables were made.
      const tables = chains.map((_, index) => `add table inet t${index}`);
      const answered = new Set();
      for (const order of ordersOf([...chains.entries()])) {
        const hooked = order.map(([index, chain]) => nft(`table inet t${index} { chain c { ${chain} }; }`));
        const result = await rig.compare([nft([...tables, others].join("\n")), ...hooked].join("\n"));
        assert.deepEqual([result.refusal, result.wrong], [undefined, []]);
        answered.add(result.answered);
      }
      assert.ok(answered.size > 1, "the order made no difference to real packets");
    });
  }
});
