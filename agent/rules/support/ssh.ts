import { basename } from "node:path";
import type { Facts } from "../../../collectors/facts.ts";
import type { Port } from "../../report/model.ts";

const SSH_PORT = 22;
const SSH_SERVER = /^(ssh|sshd|dropbear|dropbearmulti|tinyssh|tinysshd)(?![a-z\d])/;

/** Port 22, whoever holds or forwards it, and an SSH server on any port. */
export function isSsh({ protocol, port, owner }: Pick<Port, "protocol" | "port" | "owner">): boolean {
  const names = [owner.process, owner.exe && basename(owner.exe), owner.unit];
  // The program `ssh` is the client, which listens for the ports that it forwards.
  const isServer = names.some((name) => name !== undefined && name !== "ssh" && SSH_SERVER.test(name));
  return protocol === "tcp" && (port === SSH_PORT || isServer);
}

/** Those that take logins. A session's own process listens too, for `ssh -R` and X11, and is younger than its server. */
export function sshServers<T extends Pick<Port, "protocol" | "port" | "owner">>(
  ports: readonly T[],
  { owners }: Facts,
): T[] {
  const all = ports.filter(isSsh);
  const started = new Map(Object.values(owners?.holders ?? {}).map(({ pid, startTime }) => [pid, startTime]));
  const isYounger = ({ pid = 0 }: Port["owner"], { pid: other = 0 }: Port["owner"]): boolean =>
    ((started.get(pid) ?? 0) - (started.get(other) ?? 0) || pid - other) > 0;
  const isSession = (own: Port["owner"]): boolean =>
    own.process === "sshd-session" ||
    all.some(
      ({ owner }) =>
        owner.process === own.process &&
        owner.container === own.container &&
        (owner.unit === own.unit ? isYounger(own, owner) : own.unit?.endsWith(".scope")),
    );
  return all.filter(({ port, owner }) => port === SSH_PORT || !isSession(owner));
}
