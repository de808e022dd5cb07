import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { usageOf } from "../../../agent/cli/command.ts";
import { AGENT } from "../../../agent/cli/commands/agent.ts";
import { AUDIT } from "../../../agent/cli/commands/audit.ts";
import { ALL_FLAGS, NAMED_COMMANDS } from "../../../agent/cli/commands/index.ts";
import { FLAGS, variableOf } from "../../../agent/cli/flags.ts";
import { parseCommandLine } from "../../../agent/cli/parse.ts";
import { InputError } from "../../../lib/errors.ts";

const FLAG_NAMES = [...ALL_FLAGS.keys()];
const parse = (line, environment = {}) => parseCommandLine(line.split(" ").filter(Boolean), environment);
const settingsOf = (line, environment = {}) => parse(line, environment).settings;

/** Released names: add to this table, never change it. A flag, its variable, a value, and where the value lands. */
const PUBLIC_FLAGS = [
  ["--audit", "policy", "PORTSCOPE_POLICY", "p.yaml", (s) => s.policy.file, "p.yaml"],
  ["--audit", "nodeport-scope", "PORTSCOPE_NODEPORT_SCOPE", "a,b", (s) => s.policy.nodePortScope, ["a", "b"]],
  ["--audit", "output", "PORTSCOPE_OUTPUT", "junit", (s) => s.output, "junit"],
  ["--audit", "output-file", "PORTSCOPE_OUTPUT_FILE", "007", (s) => s.outputFile, "007"],
  ["--audit", "fail-on", "PORTSCOPE_FAIL_ON", "Never", (s) => s.failOn, "never"],
  ["--audit", "snapshot", "PORTSCOPE_SNAPSHOT", "n.json", (s) => s.snapshotFile, "n.json"],
  ["", "interval", "PORTSCOPE_INTERVAL", "1m30s", (s) => s.intervalMs, 90_000],
  ["", "web.listen-address", "PORTSCOPE_WEB_LISTEN_ADDRESS", ":1", (s) => s.listenAddress, { host: "", port: 1 }],
  ["", "web.config.file", "PORTSCOPE_WEB_CONFIG_FILE", "w.yaml", (s) => s.webConfigFile, "w.yaml"],
  ["", "web.bearer-token-file", "PORTSCOPE_WEB_BEARER_TOKEN_FILE", "t", (s) => s.webTokenFile, "t"],
  ["", "web.enable-reports", "PORTSCOPE_WEB_ENABLE_REPORTS", "true", (s) => s.enableReports, true],
  ["", "metrics.max-series", "PORTSCOPE_METRICS_MAX_SERIES", "0", (s) => s.maxSeries, 0],
  ["", "path.procfs", "PORTSCOPE_PATH_PROCFS", "/h/proc", (s) => s.collect.paths.procfs, "/h/proc"],
  ["", "path.sysfs", "PORTSCOPE_PATH_SYSFS", "/h/sys", (s) => s.collect.paths.sysfs, "/h/sys"],
  ["", "path.rootfs", "PORTSCOPE_PATH_ROOTFS", "/h", (s) => s.collect.paths.rootfs, "/h"],
  ["", "netlink", "PORTSCOPE_NETLINK", "0", (s) => s.collect.netlink, false],
  ["", "kubeconfig", "PORTSCOPE_KUBECONFIG", "k", (s) => s.collect.kubeconfig, "k"],
  ["", "node-name", "PORTSCOPE_NODE_NAME", "1e3", (s) => s.collect.nodeName, "1e3"],
  ["", "alertmanager.url", "PORTSCOPE_ALERTMANAGER_URL", "http://a", (s) => s.alertmanagerUrls, ["http://a"]],
  ["fleet", "prometheus.url", "PORTSCOPE_PROMETHEUS_URL", "http://p", (s) => s.prometheusUrl, "http://p"],
  ["", "tls.ca-file", "PORTSCOPE_TLS_CA_FILE", "ca", (s) => [s.caFile, s.collect.caFile], ["ca", "ca"]],
  ["", "log.level", "PORTSCOPE_LOG_LEVEL", "debug", (s) => s.logLevel, "debug"],
  ["", "log.format", "PORTSCOPE_LOG_FORMAT", "json", (s) => s.logFormat, "json"],
  ...["sockets", "owners", "selinux", "network", "netfilter", "ipvs", "kubernetes"].map((name) => [
    "",
    `collector.${name}`,
    `PORTSCOPE_COLLECTOR_${name.toUpperCase()}`,
    "false",
    (s) => s.collect.disabled,
    [name],
  ]),
];

describe("the command line", () => {
  it("has the released commands", () => {
    const released = [
      "check-policy FILE",
      "completion",
      "diff OLD NEW",
      "explain PORT",
      "learn",
      "serve FILE",
      "snapshot",
    ];
    for (const line of [...released, "fleet --prometheus.url=http://p"]) {
      assert.equal(parse(line).command.word, line.split(" ")[0]);
    }
  });

  it("has each command and flag in the manual, and no flag twice", () => {
    const manual = readFileSync(new URL("../../../docs/cli.md", import.meta.url), "utf8");
    for (const command of NAMED_COMMANDS)
      assert.ok(manual.includes(usageOf(command).replace("|", "\\|")), command.word);
    for (const name of FLAG_NAMES.filter((flag) => !/^collector\.\w+$/.test(flag))) {
      assert.ok(manual.includes(`--${name}`), name);
    }
    const own = NAMED_COMMANDS.flatMap(({ ownFlags = {} }) => Object.keys(ownFlags));
    assert.deepEqual([...Object.keys(FLAGS), ...own], FLAG_NAMES);
  });

  for (const [command, flag, variable, text, pick, expected] of PUBLIC_FLAGS) {
    it(`takes --${flag} and ${variable}`, () => {
      assert.equal(variableOf(flag), variable);
      assert.deepEqual(pick(settingsOf(`${command} --${flag}=${text}`)), expected);
      assert.deepEqual(pick(settingsOf(command, { [variable]: text })), expected);
    });
  }

  it("has the released defaults", () => {
    assert.deepEqual(JSON.parse(JSON.stringify(settingsOf(""))), {
      policy: {},
      collect: { paths: { procfs: "/proc", sysfs: "/sys", rootfs: "/" }, disabled: [], lists: {}, netlink: true },
      output: "table",
      sweepIntervalMs: 500,
      failOn: "warning",
      maxSeries: 200,
      intervalMs: 10_000,
      listenAddress: { host: "127.0.0.1", port: 10710 },
      enableReports: false,
      alertmanagerUrls: [],
      logLevel: "info",
      logFormat: "text",
    });
  });

  it("is the agent unless it is told to audit, or given a snapshot", () => {
    assert.equal(parse("").command, AGENT);
    assert.equal(parse("--audit").command, AUDIT);
    assert.equal(parse("--snapshot n.json").command, AUDIT);
    assert.equal(parse("", { PORTSCOPE_AUDIT: "true" }).command, AUDIT);
    assert.equal(parse("--no-audit", { PORTSCOPE_AUDIT: "true" }).command, AGENT);
    assert.equal(parse("snapshot", { PORTSCOPE_AUDIT: "true" }).command.word, "snapshot");
  });

  it("turns a switch off by --no-NAME, or its variable", () => {
    assert.deepEqual(settingsOf("--no-collector.ipvs --no-collector.owners").collect.disabled, ["owners", "ipvs"]);
    assert.equal(settingsOf("", { PORTSCOPE_NO_NETLINK: "1" }).collect.netlink, false);
    assert.equal(settingsOf("--no-netlink=false").collect.netlink, true);
    assert.equal(settingsOf("--web.enable-reports=YES").enableReports, true);
  });

  it("prefers a flag to its variable, and the last of a repeated flag", () => {
    assert.equal(settingsOf("--output csv --output json", { PORTSCOPE_OUTPUT: "html" }).output, "json");
    assert.equal(settingsOf("--netlink", { PORTSCOPE_NO_NETLINK: "true" }).collect.netlink, true);
  });

  it("gathers a repeated list", () => {
    const { alertmanagerUrls } = settingsOf("--alertmanager.url http://a,http://b --alertmanager.url http://c");
    assert.deepEqual(alertmanagerUrls, ["http://a", "http://b", "http://c"]);
  });

  it("ignores the variables that Kubernetes injects, empty ones, and those of another command", () => {
    const environment = {
      PORTSCOPE_PORT: "tcp://10.96.0.7:10710",
      PORTSCOPE_SERVICE_HOST: "10.96.0.7",
      PORTSCOPE_VERSION: "1",
      PORTSCOPE_POLICY: "",
      PORTSCOPE_INTERVAL: "often",
    };
    assert.deepEqual(settingsOf("--audit", environment), settingsOf("--audit"));
  });

  it("does not listen on an empty address", () => {
    assert.equal(settingsOf("--web.listen-address= --interval 1s").listenAddress, undefined);
    assert.equal(parseCommandLine(["--web.listen-address", ""], {}).settings.listenAddress, undefined);
    assert.equal(settingsOf("", { PORTSCOPE_WEB_LISTEN_ADDRESS: "" }).listenAddress, undefined);
  });

  it("keeps operands as they are written", () => {
    assert.deepEqual(parse("diff 010 -- --help").operands, ["010", "--help"]);
    assert.deepEqual(parse("--no-netlink explain 30080").operands, ["30080"]);
  });

  it("warns of a flag that the command does not use", () => {
    assert.deepEqual(parse("--audit --interval 5s").warnings, ["--interval has no effect on --audit."]);
    assert.deepEqual(parse("--audit --log.level error").warnings, []);
  });

  const MISTAKES = [
    ["--polcy p.yaml", "Unknown flag --polcy. Did you mean --policy?"],
    ["-audit", "Unknown flag -audit. Did you mean --audit?"],
    ["--no-collector.netfiltre", "Did you mean --no-collector.netfilter?"],
    ["--constructor", "Unknown flag --constructor."],
    ["--no-policy", "Unknown flag --no-policy."],
    ["audit", "Unknown command audit. Did you mean --audit?"],
    ["explian tcp/80", "Did you mean explain?"],
    ["--audit --policy", "--policy needs a value."],
    ["--policy --audit", "--policy needs a value."],
    ["--nodeport-scope ,", "--nodeport-scope needs a value."],
    ["--output yaml", "--output must be one of table, json, "],
    ["diff a b --output html", "diff has no html output. Use --output table, json or csv."],
    ["--audit --fail-on high", "--fail-on must be one of info, warning, critical, never"],
    ["--interval 10", "--interval must be a duration of 100ms or more"],
    ["--audit --interval 99ms", 'not "99ms"'],
    ["--metrics.max-series -1", "--metrics.max-series must be a whole number"],
    ["--web.enable-reports=maybe", "--web.enable-reports must be true or false"],
    ["--web.listen-address 10710", "must be an address and a port"],
    ["--alertmanager.url me:secret@a:9093", "--alertmanager.url must be a URL that starts with http://"],
    ["explain", "PORT is missing. Usage: portscope explain PORT"],
    ["diff a", "NEW is missing."],
    ["snapshot node.json", "Unexpected argument node.json."],
  ];
  for (const [line, message] of MISTAKES) {
    it(`refuses ${line}`, () => {
      assert.throws(
        () => parse(line),
        (error) => error instanceof InputError && error.message.includes(message),
      );
    });
  }

  it("names the variable that holds a bad value", () => {
    assert.throws(() => parse("", { PORTSCOPE_LOG_LEVEL: "loud" }), /PORTSCOPE_LOG_LEVEL must be one of/);
  });

  it("gives an invocation or its own error for any arguments", () => {
    const flag = fc.constantFrom(...FLAG_NAMES.flatMap((name) => [`--${name}`, `--no-${name}`]));
    const word = fc.constantFrom(
      "--",
      "-",
      "-h",
      "-1x",
      "help",
      "__proto__",
      ...NAMED_COMMANDS.map(({ word }) => word),
    );
    const assignment = fc.tuple(flag, fc.string()).map((pair) => pair.join("="));
    const property = fc.property(fc.array(fc.oneof(flag, word, assignment, fc.string()), { maxLength: 5 }), (args) => {
      try {
        assert.ok(parseCommandLine(args, {}).action);
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
      }
    });
    fc.assert(property, { seed: 7, numRuns: 3000 });
  });
});
