// `npm version NEW` runs this, so that the chart, the image's tag and the manual follow package.json.
// A new chart that named an old tag would start a cached old image, with flags that it does not know.
import { readFileSync, writeFileSync } from "node:fs";

const CHART = "deploy/helm/portscope/Chart.yaml";
const FOLLOWERS = [CHART, "daemonset.yaml", "docs/deployment.md", "docs/install.md"];

const { version } = JSON.parse(readFileSync("package.json", "utf8"));
const [, previous] = /^appVersion: (\S+)$/m.exec(readFileSync(CHART, "utf8"));
for (const file of FOLLOWERS) {
  let text = readFileSync(file, "utf8");
  for (const lead of ["portscope:", "portscope-", "ersion: "]) text = text.replaceAll(lead + previous, lead + version);
  writeFileSync(file, text);
}
