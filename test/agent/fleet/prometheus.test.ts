import assert from "node:assert/strict";
import fc from "fast-check";
import { header } from "../../../agent/fleet/headers.ts";
import { nameOf, parseReply } from "../../../agent/fleet/prometheus.ts";
import { matchers } from "../../../agent/fleet/selector.ts";
import { InputError } from "../../../lib/errors.ts";
import { PORTSCOPE, run } from "../../support/processes.ts";

const success = (result, more = {}) =>
  JSON.stringify({ status: "success", data: { resultType: "vector", result }, ...more });

describe("a reply from Prometheus", () => {
  it("gives its series, time and warnings", () => {
    const body = success([{ metric: { node: "a" }, value: [1700000000.5, "3"] }], { warnings: ["a store is down"] });
    assert.deepEqual(parseReply({ status: 200, body }, "P"), {
      series: [{ labels: { node: "a" }, value: 3 }],
      time: 1700000000.5,
      warnings: ["a store is down"],
    });
  });

  for (const [status, body, message] of [
    [
      422,
      '{"status":"error","errorType":"execution","error":"too many samples"}',
      /refused a query: "too many samples"/,
    ],
    [401, "Unauthorized\n", /HTTP 401: "Unauthorized".*USER:PASSWORD@/],
    [404, "404 page not found", /HTTP 404.*base URL/],
    [503, "\x1b[2JService Unavailable", /HTTP 503: "\\x1b\[2JService Unavailable"\.$/],
    [200, "", /no query result: the reply was empty/],
    [200, "<html>Sign in</html>", /no query result: "<html>Sign in/],
    [200, '{"status":"success"}', /no query result/],
  ]) {
    it(`is refused clearly when it is ${status} ${JSON.stringify(body)}`, () => {
      assert.throws(
        () => parseReply({ status, body }, "P"),
        (error) => error instanceof InputError && message.test(error.message),
      );
    });
  }

  it("gives series or its own error, whatever it holds", () => {
    const body = fc.oneof(
      fc.string(),
      fc.json(),
      fc.jsonValue().map((result) => success(result)),
    );
    fc.assert(
      fc.property(fc.constantFrom(200, 400, 502), body, (status, text) => {
        try {
          return Array.isArray(parseReply({ status, body: text }, "P").series);
        } catch (error) {
          return error instanceof InputError;
        }
      }),
      { seed: 4, numRuns: 300 },
    );
  });

  it("is refused unparsed when it holds too many series", () => {
    const body = `{"status":"success","data":{"result":[${'{"metric":{},"value":[]},'.repeat(600_000)}`;
    assert.throws(() => parseReply({ status: 200, body }, "P"), /more than 500,000 series.*--prometheus\.selector/);
  });

  it("is named without its secrets", () => {
    assert.equal(nameOf({ url: "https://me:secret@p.test/prom/?token=secret" }), "Prometheus at https://p.test/prom");
  });
});

describe("--prometheus.selector", () => {
  it("takes PromQL's matchers, with or without braces and quotes", () => {
    const { length, 0: first, 1: second, 2: third } = matchers.read(` { cluster=prod, env =~ "a,b}", team!='x', } `);
    assert.deepEqual([length, first.text, second.text, third.text], [3, 'cluster="prod"', 'env=~"a,b}"', "team!='x'"]);
  });

  it("takes nothing else", () => {
    for (const text of ["prod", "{}", "a=", "a=~", 'a="b', 'a="b" c="d"', 'a="b"} or up{c="d"', 'up{a="b"}']) {
      assert.equal(matchers.read(text), undefined, text);
    }
  });
});

describe("--prometheus.header", () => {
  it("keeps a value's colons and commas", () => {
    const headers = "X-A: a:b, c,X-B:d".split(header.separator).map(header.read);
    assert.deepEqual(Object.fromEntries(headers), { "x-a": "a:b, c", "x-b": "d" });
  });

  for (const words of [["s3cret"], ["X-Key:", "s3cret"], ["Authorization:Bearer", "s3cret"], ["X-Key:s3cret\u00e9"]]) {
    it(`refuses ${words.join(" ")}, and does not quote it`, async () => {
      const { code, stdout, stderr } = await run([PORTSCOPE, "fleet", "--prometheus.header", ...words]);
      assert.match(stderr, /--prometheus\.header/);
      assert.doesNotMatch(stdout + stderr, /s3cret/);
      assert.equal(code, 2);
    });
  }
});
