// Real input: the OpenTelemetry Python SDK, and files.

import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import {
  activity,
  button,
  call,
  connected,
  expect,
  type Json,
  open,
  type Sitrep,
  selectedTab,
  signIn,
  signInLink,
  signInWithLink,
  test,
} from "./fixtures.ts";

const ROOT = resolve(import.meta.dirname, "..");
const HOSTILE = `</textarea></script><!--<script>window.hacked=1</script><img src=x onerror="window.hacked=1">'"&amp;`;

/** Runs the shop, which serves 20 orders of its own and fails `failing` of them. */
async function runShop(served: Sitrep, protocol: "HTTP" | "gRPC", version: string, failing: number): Promise<void> {
  const endpoint = `http://${served.find(new RegExp(`OTLP/${protocol} is on (\\S+)`))}`;
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: endpoint,
    OTEL_EXPORTER_OTLP_COMPRESSION: "gzip",
    OTEL_RESOURCE_ATTRIBUTES: `service.name=shop,service.version=${version}`,
  };
  const script = [join(ROOT, "services/shop.py"), protocol, String(failing)];
  const { stderr } = await promisify(execFile)(join(ROOT, ".venv/bin/python"), script, { env });
  expect(stderr).toBe("");
}

for (const protocol of ["HTTP", "gRPC"] as const) {
  test(`the Python SDK's failing trace and log come back through the tools, over ${protocol}`, async ({
    served,
    page,
  }) => {
    await signIn(page, served);
    await connected(page);
    await expect(page.getByRole("heading", { name: "Waiting for telemetry" })).toBeVisible();
    // Across two minutes, so few requests are shared out unevenly, and the spans then stand in for the histogram.
    await expect.poll(() => new Date().getSeconds(), { timeout: 20_000 }).toBeLessThan(48);
    await runShop(served, protocol, "1.0.0", 0);
    await runShop(served, protocol, "1.1.0", 10);
    await page.getByRole("link", { name: "shop", exact: true }).click();
    await expect(page.getByRole("tablist", { name: "Workspace" })).toBeVisible();
    await page.getByRole("link", { name: "Declare an incident" }).click();
    await page.getByLabel("Title").fill("Orders fail");
    await button(page, "Declare").click();
    await expect(page).toHaveURL(/\/incidents\/orders-fail$/);

    const failed = await call(page, "search_traces", { service: "shop", status: "error" });
    expect(failed).toMatchObject({ total: 10, source: "sqlite" });
    const trace = await call(page, "get_trace", { trace_id: failed.traces[0].trace_id });
    expect(trace.bottleneck).toMatchObject({ name: "SELECT stock", database: "sqlite" });
    await expect(page.getByRole("region", { name: "Trace" })).toContainText("no such table: stock_v2");
    const { logs } = await call(page, "search_logs", { trace_id: trace.trace_id, level: "error" });
    expect(logs).toMatchObject([{ service: "shop", message: expect.stringContaining("could not be placed") }]);

    const token = served.run("token", "create", "--role", "agent");
    const query = (metric: string): Promise<Json> => served.call("query_metrics", { service: "shop", metric }, token);
    expect(await query("error_rate")).toMatchObject({
      stats: { mean: 25 },
      computed_from: "the metric http.server.request.duration",
    });
    expect((await query("db_latency")).stats.mean).toBeGreaterThan(99);
    expect((await query("shop.queue.depth")).stats.last).toBe(7);
    expect((await query("shop.orders")).stats.max).toBeGreaterThan(0);
    const { deployments } = await call(page, "get_deployments");
    expect(deployments).toMatchObject([{ version: "1.1.0", previous_version: "1.0.0" }, { version: "1.0.0" }]);

    const refused = await call(page, "propose_rollback", {
      service: "shop",
      to_version: "1.0.0",
      reason: "1.1.0 fails",
    });
    expect(refused.error.code).toBe("NO_EXECUTOR");
    await expect(button(page, "Propose rollback")).toBeDisabled();
  });
}

test("hostile text in imported telemetry and in notes stays text", async ({ served, page }) => {
  const text = { stringValue: HOSTILE };
  const attributes = [{ key: HOSTILE, value: text }];
  const resource = { attributes: ["service.name", "service.version"].map((key) => ({ key, value: text })) };
  const [start, end] = ["1735732800000000000", "1735732801000000000"];
  const ids = { traceId: "ab".repeat(16), spanId: "cd".repeat(8), attributes };
  const span = {
    ...ids,
    name: HOSTILE,
    startTimeUnixNano: start,
    endTimeUnixNano: end,
    status: { code: 2, message: HOSTILE },
  };
  const file = {
    resourceSpans: [{ resource, scopeSpans: [{ spans: [span] }] }],
    resourceLogs: [{ resource, scopeLogs: [{ logRecords: [{ ...ids, timeUnixNano: start, body: text }] }] }],
  };
  writeFileSync(join(served.folder, "hostile.json"), JSON.stringify(file));
  served.run("import", "hostile.json");

  await signIn(page, served);
  await connected(page);
  await page.getByRole("table").getByRole("link").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(HOSTILE);
  await page.reload();
  await connected(page);
  await expect(page).toHaveTitle(`${HOSTILE} · Sitrep`);
  await page.getByRole("link", { name: "Declare an incident" }).click();
  await page.getByLabel("Title").fill(HOSTILE);
  await button(page, "Declare").click();
  await expect(page).toHaveURL(/\/incidents\/textarea/);

  await call(page, "add_incident_note", { text: HOSTILE });
  const views: [string, object, string][] = [
    ["search_logs", { query: HOSTILE }, "Logs"],
    ["get_trace", { trace_id: ids.traceId }, "Traces"],
    ["get_deployments", {}, "Deployments"],
    ["get_incident", {}, "Overview"],
  ];
  for (const [tool, input, tab] of views) {
    await call(page, tool, input);
    await expect(selectedTab(page)).toHaveText(tab);
    await expect(page.getByRole("tabpanel")).toContainText(HOSTILE);
    await open(page, page.url());
    await connected(page);
    await expect(page.getByRole("tabpanel")).toContainText(HOSTILE);
    await expect(activity(page).locator(".note")).toHaveText(HOSTILE);
    expect(await page.evaluate(() => "hacked" in window || document.querySelector("img[src=x]"))).toBeFalsy();
  }
});

test("a half-filled form keeps its choice when a new service appears", async ({ served, page }) => {
  const appear = (name: string) => {
    const resource = { attributes: [{ key: "service.name", value: { stringValue: name } }] };
    const file = { resourceLogs: [{ resource, scopeLogs: [{ logRecords: [{ body: { stringValue: "Up" } }] }] }] };
    writeFileSync(join(served.folder, "up.json"), JSON.stringify(file));
    served.run("import", "up.json");
  };
  appear("m");
  appear("z");
  await signIn(page, served);
  await open(page, `${served.url}/incidents`);
  const service = page.getByRole("combobox", { name: "Service" });
  await service.selectOption("z");
  appear("a");
  await expect(service.getByRole("option")).toHaveText(["Choose a service", "a", "m", "z"]);
  await expect(service).toHaveValue("z");
});

test("a sign-in link works once, and `sitrep login` gives another", async ({ served, page, consoleErrors }) => {
  await signIn(page, served);
  await button(page, "Sign out").click();
  await expect(page.getByRole("heading", { name: "Sign in to Sitrep" })).toBeVisible();
  await page.goto(signInLink(served));
  await expect(page.getByRole("heading", { name: /used already/ })).toBeVisible();
  expect(consoleErrors.splice(0).filter((error) => !error.includes("401"))).toEqual([]);
  await signInWithLink(page, served.run("login", "--name", "On call"));
  await expect(page.getByRole("navigation")).toContainText("On call");
});
