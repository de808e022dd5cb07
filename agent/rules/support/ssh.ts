import { basename } from "node:path";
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
