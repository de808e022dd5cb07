// Runs inside a lab host. For each line of input it scans, and prints the facts and which parts are new objects.
import { createInterface } from "node:readline";
import { createNodeReader } from "../../../collectors/collect.ts";

const { procfs = "/proc", netlink = true } = JSON.parse(process.argv[2]);
const paths = { procfs, sysfs: "/sys", rootfs: "/" };
const reader = createNodeReader({ paths, disabled: ["kubernetes", "netfilter"], netlink, continuous: true });
let before = {};
for await (const _ of createInterface({ input: process.stdin })) {
  const { facts } = await reader.collect();
  const changed = ["sockets", "owners", "network"].filter((part) => facts[part] !== before[part]);
  console.log(JSON.stringify({ ...facts, changed }));
  before = facts;
}
reader.close();
