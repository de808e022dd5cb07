// Faults that a real API server cannot be made to show on demand, played by a scripted one.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { createApi } from "../../../collectors/kubernetes/api.ts";
import { backOffMs, createMirror, PACING } from "../../../collectors/kubernetes/mirror.ts";
import { eventually } from "../../support/eventually.ts";

const FAST = { maxStartMs: 0, minBackOffMs: 10, maxBackOffMs: 50, shortestWatchMs: 500, longestQuietMs: 60_000 };
const SOURCE = { resource: "things", path: "/things", reduce: ({ value }) => value };

const thing = (name, value, resourceVersion = "1") => ({ metadata: { name, resourceVersion }, value });
const list =
  (metadata, ...items) =>
  (response) =>
    response.end(JSON.stringify({ metadata, items }));
const events =
  (...pairs) =>
  (response) => {
    response.flushHeaders();
    for (const [type, object] of pairs) response.write(`${JSON.stringify({ type, object })}\n`);
  };
const busy = (response) => response.writeHead(429, { "retry-after": "1" }).end('{"message":"Too many requests"}');

describe("a mirror of API objects", () => {
  let cleanUp = null;
  afterEach(() => cleanUp?.());

  /** Each request gets the next of `replies`; later ones get none. A function chooses by the request. */
  async function serve(replies, silenceMs = 60_000, pacing = {}) {
    const requests = [];
    const server = http.createServer((request, response) => {
      const query = new URL(request.url, "http://api").searchParams;
      const summary = query.has("watch")
        ? `watch ${query.get("resourceVersion")}`
        : `list ${query.get("continue") ?? ""}`;
      requests.push({ summary: summary.trim(), at: performance.now(), response });
      (Array.isArray(replies) ? replies[requests.length - 1] : replies(summary))?.(response);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${server.address().port}`;
    const credentials = { access: async () => ({ server: url }), forget() {} };
    const mirror = createMirror(createApi(credentials, undefined, { replyMs: 60_000, silenceMs }), SOURCE, {
      ...FAST,
      ...pacing,
    });
    cleanUp = () => {
      mirror.close();
      server.close().closeAllConnections();
    };
    const asked = (...expected) =>
      eventually(
        () => assert.deepEqual(requests.map(({ summary }) => summary).slice(0, expected.length), expected),
        20,
      );
    return { mirror, server, requests, asked };
  }

  it("pages through a list, applies events, and keeps its array through those that change nothing", async () => {
    const { mirror, requests, asked } = await serve([
      list({ continue: "next" }, thing("b", "B")),
      list({ resourceVersion: "5" }, thing("a", "A")),
      events(["ADDED", thing("c", "C")], ["DELETED", thing("a", "A")]),
    ]);
    await mirror.follow();
    await eventually(() => assert.deepEqual(mirror.state().items, ["B", "C"]));
    const { items } = mirror.state();
    const { response } = requests[2];
    response.write(`${JSON.stringify({ type: "MODIFIED", object: thing("b", "B", "8") })}\n{"type":"BOOK`);
    response.end('MARK","object":{"metadata":{"resourceVersion":"9"}}}\n');
    await asked("list", "list next", "watch 5", "watch 9");
    assert.equal(mirror.state().items, items);
  });

  for (const [form, gone] of [
    ["an event", events(["ERROR", { kind: "Status", code: 410 }])],
    ["a status", (response) => response.writeHead(410).end()],
  ]) {
    it(`lists again after 410 Gone as ${form}, and drops what was deleted meanwhile`, async () => {
      const { mirror, asked } = await serve([
        list({ resourceVersion: "1" }, thing("a", "A")),
        gone,
        list({ resourceVersion: "7" }, thing("b", "B")),
      ]);
      await mirror.follow();
      await asked("list", "watch 1", "list", "watch 7");
      assert.deepEqual([mirror.state().items, mirror.state().problem], [["B"], undefined]);
    });
  }

  it("replaces a silent watch without a new list", async () => {
    const { mirror, asked } = await serve([list({ resourceVersion: "1" }), events(), events()], 200);
    await mirror.follow();
    await asked("list", "watch 1", "watch 1");
  });

  it("resumes its watch after the server has refused connections", async () => {
    const { mirror, server, asked } = await serve([
      list({ resourceVersion: "1" }, thing("a", "A")),
      events(),
      events(),
    ]);
    await mirror.follow();
    await asked("list", "watch 1");
    const { port } = server.address();
    server.close().closeAllConnections();
    await eventually(() => assert.match(mirror.state().problem ?? "", /refused/i));
    server.listen(port, "127.0.0.1");
    await asked("list", "watch 1", "watch 1");
    await eventually(() => assert.deepEqual([mirror.state().items, mirror.state().problem], [["A"], undefined]));
  });

  it("waits for Retry-After, and keeps its items meanwhile", async () => {
    const { mirror, requests, asked } = await serve([list({ resourceVersion: "1" }, thing("a", "A")), busy]);
    await mirror.follow();
    await asked("list", "watch 1", "watch 1");
    assert.ok(requests[2].at - requests[1].at >= 1000);
    assert.deepEqual(mirror.state().items, ["A"]);
    assert.equal(mirror.state().problem, 'The Kubernetes API answered 429 to watch things: "Too many requests".');
  });

  it("waits for Retry-After in a single pass too", async () => {
    const { mirror, requests } = await serve([busy, list({}, thing("a", "A"))]);
    await mirror.refresh();
    assert.ok(requests[1].at - requests[0].at >= 990);
    assert.deepEqual([mirror.state().items, mirror.state().problem], [["A"], undefined]);
  });

  it("never takes a login page, or half of a list, for an empty cluster", async () => {
    const { mirror } = await serve([
      (response) => response.end("<html>Sign in</html>"),
      list({ continue: "next" }, thing("a", "A")),
      (response) => response.writeHead(500).end(),
    ]);
    for (const problem of [/not a Kubernetes list/, /answered 500/]) {
      await mirror.refresh();
      assert.equal(mirror.state().items, undefined);
      assert.match(mirror.state().problem, problem);
    }
  });

  const line = (value) => (response) => response.end(`${JSON.stringify(value)}\n`);
  for (const [what, reply] of Object.entries({
    "a page on one line": (response) => response.end("<html>Sign in</html>"),
    "a page of several lines": (response) => response.end("<html>\nSign in\n</html>\n"),
    "a page that never ends": (response) => response.write("<html>Sign in"),
    nothing: (response) => response.end(),
    "blank lines": (response) => response.end(" \r\n\n"),
    "headers, and a cut": (response) => response.write("\n", () => response.destroy()),
    "a list": list({ resourceVersion: "1" }, thing("a", "A")),
    "other JSON": line({ type: "redirect", object: thing("a", "A") }),
    "an event about nothing": line({ type: "DELETED", object: "a" }),
    "a bookmark with no version": line({ type: "BOOKMARK", object: {} }),
  })) {
    it(`has a fault, with no pause, for as long as watches get ${what}`, async () => {
      let [watch, isBroken] = [reply, false];
      const meanwhile = [];
      const { mirror } = await serve((request) => {
        if (isBroken) meanwhile.push(mirror.state().problem);
        return request.startsWith("list") ? list({ resourceVersion: "1" }, thing("a", "A")) : watch;
      });
      await mirror.follow();
      await eventually(() => assert.ok(mirror.state().problem), 10);
      isBroken = true;
      await eventually(() => assert.ok(meanwhile.length >= 4));
      for (const problem of meanwhile) assert.match(problem ?? "", /^The reply to watch things /);
      watch = events();
      await eventually(() => assert.deepEqual([mirror.state().items, mirror.state().problem], [["A"], undefined]));
    });
  }

  it("lists again when its watches bring nothing for long, as behind a proxy that buffers them", async () => {
    const replies = [list({ resourceVersion: "1" }), events(), list({ resourceVersion: "2" }, thing("a", "A"))];
    const { mirror, asked } = await serve(replies, 200, { longestQuietMs: 100 });
    await mirror.follow();
    await asked("list", "watch 1", "list", "watch 2");
    assert.deepEqual(mirror.state().items, ["A"]);
  });

  it("takes no other JSON for a list", async () => {
    const pages = [
      {},
      { items: [] },
      { metadata: {}, items: "" },
      { metadata: "", items: [] },
      { metadata: {}, items: [{}] },
    ];
    const { mirror } = await serve([(response) => response.end(), ...pages.map(line)]);
    for (let count = 0; count <= pages.length; count++) {
      await mirror.refresh();
      assert.equal(mirror.state().items, undefined);
      assert.match(mirror.state().problem, /not a Kubernetes list/);
    }
  });

  it("backs off by doubling, up to a limit, with jitter", () => {
    for (const [failures, middle] of [
      [0, 1000],
      [3, 8000],
      [5000, 30_000],
    ]) {
      const waits = Array.from({ length: 50 }, () => backOffMs(failures, PACING));
      assert.ok(waits.every((wait) => wait >= middle / 2 && wait < middle * 1.5));
      assert.ok(new Set(waits).size > 1);
    }
  });
});
