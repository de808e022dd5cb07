import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { fromOutside } from "../../support/node-facts.ts";
import { PORTSCOPE } from "../../support/processes.ts";
import { scratch } from "../../support/scratch.ts";
import { preferring } from "../support/rule-tools.ts";
import { createTestbed, LINKS } from "../support/testbed.ts";

const TABLES = `table ip marker { chain c { type filter hook prerouting priority 0; }; }
  table ip filter { }
  table ip guard { chain c { type filter hook input priority 0; }; }
  table ip asleep { flags dormant; }
  table arp other { }`;
/** One transaction. The port is open before and after it, and closed by one table's old rule with the other's new one. */
const REMARK = `nft "flush table ip marker; flush table ip guard
  add rule ip marker c meta mark set $mark; add rule ip guard c tcp dport 6379 meta mark != $mark drop"`;
/** Only iptables can put this rule into words, so it runs between the readings of the two tables. */
const askForWords = (port) => `iptables-nft -A INPUT -p udp -m multiport --dports 9,${port} -j ACCEPT`;

describe("two tables that change in one transaction while they are listed", () => {
  let testbed;
  let node;
  beforeEach(async () => {
    testbed = await createTestbed();
    node = testbed.node;
    await node.sh(`nft '${TABLES}'; mark=1; ${REMARK}; ${askForWords(1)}`);
    await node.listen([{ protocol: "tcp", address: "0.0.0.0", port: 6379 }]);
  });
  afterEach(() => testbed.close());

  async function audit(options = {}) {
    const { code, stdout } = await node.run([PORTSCOPE, "--audit", "--output=json"], options);
    const { ports, collectors } = JSON.parse(stdout);
    assert.ok(await testbed.outside.reaches(LINKS.outside.node[0], 6379));
    const { detail } = collectors.find(({ name }) => name === "netfilter");
    return { code, verdict: fromOutside(ports[0]).verdict, detail };
  }

  /** The real iptables-nft-save, and a transaction after each of its first runs. */
  function changingAfter(runs) {
    const folder = scratch({
      runs: "",
      "iptables-nft-save": `#!/bin/sh
        PATH=\${PATH#*:}; iptables-nft-save "$@" || exit
        echo >>"\${0%/*}/runs"; mark=$(($(wc -l <"\${0%/*}/runs") % 2 + 1))
        [ "$(wc -l <"\${0%/*}/runs")" -gt ${runs} ] || { ${REMARK}; ${askForWords("$((mark + 10))")}; }\n`,
    });
    chmodSync(join(folder, "iptables-nft-save"), 0o755);
    return preferring(folder);
  }

  it("are listed again until they stand still", async () => {
    assert.deepEqual(await audit(changingAfter(3)), { code: 1, verdict: "open", detail: undefined });
  });

  it("make the audit incomplete if they never do", async () => {
    const { code, verdict, detail } = await audit(changingAfter(1000));
    assert.notEqual(code, 0);
    assert.equal(verdict, "unknown");
    assert.match(detail, /^The rules changed each time that they were being listed/);
  });

  it("never give a clean audit under a writer that runs on its own", async () => {
    node.start(["bash", "-c", `for mark in {2..5000}; do ${REMARK}; sleep 0.03; done`]);
    for (let round = 0; round < 6; round++) {
      const { code, verdict } = await audit();
      assert.ok(code !== 0 && verdict !== "blocked", `exit ${code}, ${verdict}`);
    }
  });
});
