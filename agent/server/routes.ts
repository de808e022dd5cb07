import { pipeline, Readable } from "node:stream";
import express, { type Express, type NextFunction, type Request, type Response } from "express";
import { messageOf } from "../../lib/errors.ts";
import type { Logger } from "../../lib/log.ts";
import { VERSION } from "../../lib/version.ts";
import type { Guard, Visibility } from "./guard.ts";
import type { Page, PageCache } from "./page-cache.ts";
import type { Status } from "./status.ts";

export interface Site {
  /** Never starts a scan. */
  status(): Status | Promise<Status>;
  readonly pages: PageCache;
  readonly enableReports: boolean;
}

type Admitted = Response<unknown, { access?: Visibility }>;

const CONTENT_TYPES = {
  prometheus: "text/plain; version=0.0.4; charset=utf-8",
  json: "application/json; charset=utf-8",
  html: "text/html; charset=utf-8",
} as const;

const LANDING_PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>portscope</title>
<h1>portscope ${VERSION}</h1>
<ul>
  <li><a href="metrics">Metrics</a></li>
  <li><a href="healthz">Health</a>: are scans finishing?</li>
  <li><a href="readyz">Readiness</a>: is the first scan done?</li>
</ul>
<p>With <code>--web.enable-reports</code> this page is the full report.</p>
</html>
`;

function say(response: Response, status: number, text: string): void {
  response.status(status).type("text/plain").send(`${text}\n`);
}

/** The parts are shared, not copied, so a client that reads slowly holds no memory of its own. */
function send(response: Response, format: keyof typeof CONTENT_TYPES, page: Page): void {
  if (!Array.isArray(page)) {
    response.writeHead(200, { "Content-Type": CONTENT_TYPES[format] });
    // It fails only when the client goes away.
    pipeline(Readable.from(page, { highWaterMark: 1 }), response, () => {});
    return;
  }
  const length = page.reduce((sum, part) => sum + part.length, 0);
  response.writeHead(200, { "Content-Type": CONTENT_TYPES[format], "Content-Length": length });
  response.cork();
  for (const part of page) response.write(part);
  response.end();
}

export function createRoutes(
  site: Site,
  protection: { readonly guard: Guard; readonly headers?: Readonly<Record<string, string | undefined>> },
  log: Logger,
): Express {
  const headers = { "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", ...protection.headers };
  const app = express().disable("x-powered-by").disable("etag");

  const reportAs = (format: "json" | "html") => async (_: Request, response: Response) => {
    const { report, problem } = await site.status();
    if (problem !== undefined || !report) say(response, 503, `${problem}`);
    else send(response, format, await site.pages.of(report, format));
  };

  app.use((_request, response, next) => {
    response.set(headers);
    next();
  });
  app.get("/healthz", async (_request, response) => {
    const { problem, isStarting } = await site.status();
    say(response, problem === undefined || isStarting ? 200 : 503, problem ?? "ok");
  });
  app.get("/readyz", async (_request, response) => {
    const { report, problem } = await site.status();
    say(response, report ? 200 : 503, report ? "ok" : problem);
  });

  app.use(async (request, response: Admitted, next) => {
    const answer = await protection.guard(request);
    if (typeof answer !== "string") return say(response.set(answer.headers ?? {}), answer.status, answer.message);
    response.locals.access = answer;
    next();
  });
  app.get("/metrics", async (_request, response: Admitted) => {
    const { report, problem } = await site.status();
    const page = response.locals.access === "everything" ? "prometheus" : "totals";
    // With no report the scrape must fail: a page of zeros would read as a clean node.
    if (report) send(response, "prometheus", await site.pages.of(report, page));
    else say(response, 503, problem);
  });

  // Before every other route, so that none can be left open by oversight.
  app.use((_request, response: Admitted, next) => {
    if (response.locals.access === "everything") next();
    else say(response.set("WWW-Authenticate", 'Bearer realm="portscope"'), 401, "This needs the bearer token.");
  });
  if (site.enableReports) app.get("/", reportAs("html")).get("/api/v1/report", reportAs("json"));
  else {
    app.get("/", (_request, response) => send(response, "html", [Buffer.from(LANDING_PAGE)]));
    app.get("/api/v1/report", (_request, response) => say(response, 404, "This needs --web.enable-reports."));
  }

  app.use((request, response) => {
    if (request.method === "GET" || request.method === "HEAD") say(response, 404, "Not found.");
    else say(response.set("Allow", "GET, HEAD"), 405, "Only GET and HEAD are served.");
  });
  app.use((error: unknown, request: Request, response: Response, _next: NextFunction) => {
    log.error(`Cannot answer ${request.path}: ${messageOf(error)}`);
    say(response, 500, "Internal error: see the log.");
  });
  return app;
}
