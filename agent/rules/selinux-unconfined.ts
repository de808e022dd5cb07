import { approve } from "./fixes/approve.ts";
import { restoreLabel } from "./fixes/selinux.ts";
import { byHand, type Fix, setting, steps } from "./fixes/steps.ts";
import { plain, shellWord } from "./fixes/text.ts";
import type { JudgedPort, Rule } from "./rule.ts";
import { about, aroundPort } from "./support/naming.ts";
import { addressesOf, answeringExternally, answersOn, anyIsKnown } from "./support/reach.ts";
import { servedBy } from "./support/selinux-domain.ts";

/** Not spc_t: control-plane pods run in it by design. */
const UNCONFINED_TYPES = new Set(["unconfined_t", "unconfined_service_t", "initrc_t"]);

export const selinuxUnconfined: Rule = {
  name: "selinux-unconfined",
  severity: "warning",
  summary: "An unconfined listener faces a network, and nothing allows it.",
  check: (input) =>
    input.groups.flatMap((port) => {
      const type = servedBy(port.owner).type ?? "";
      const reach =
        UNCONFINED_TYPES.has(type) && port.approvals.allowedBy.length === 0 ? answeringExternally(port) : [];
      if (reach.length === 0) return [];
      return {
        ...about(port),
        addresses: addressesOf(reach),
        certain: anyIsKnown(reach) && !port.approvals.inDoubt,
        message: aroundPort(
          "",
          port,
          ` ${answersOn(reach)} and runs as ${plain(type)}, which SELinux does not confine.`,
        ),
        fix: steps(confine(port), approve(port, input)),
      };
    }),
};

function confine({ owner }: JudgedPort): Fix {
  const { exe, type } = servedBy(owner);
  const asService = type === "unconfined_t" ? "It was started from a login: run it as a systemd service. " : "";
  if (exe === undefined) return [setting(`${asService}Give its program a domain of its own.`)];
  return [
    restoreLabel(`${asService}If the distribution has a domain for it, put its label right and restart it:`, exe),
    byHand(
      "If not, draft a policy module for it:",
      [`sepolicy generate --init ${shellWord(exe)}`],
      "Remove the module with semodule -r.",
    ),
  ];
}
