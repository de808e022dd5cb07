// What `portscope firewall` writes and an audit reads back.
import type { Family } from "../../lib/ip/address.ts";

export const GENERATED_TABLE = "portscope_policy";

/** The sockets that await the answers of a multicast group. */
export const ASKERS_SET = "asked_a_group";

/** A trial's sets: of protocol and port, and of source, protocol and port. */
export const NOTED_PORTS = "would_drop_ports";
export const NOTED_SOURCES: Readonly<Record<Family, string>> = { 4: "would_drop_ipv4", 6: "would_drop_ipv6" };

export function isGeneratedTable({ family, name }: { readonly family: string; readonly name: string }): boolean {
  return family === "inet" && name === GENERATED_TABLE;
}
