// From an empty server to an incident, with the settings that its own page gives.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import type { Page } from "@playwright/test";
import { BINARY, button, expect, type Json, open, signIn } from "./fixtures.ts";
import { ALERTMANAGER, alertmanagerFor, test } from "./prometheus.ts";

const settings = (page: Page, name: string): Promise<string> =>
  page.getByRole("region", { name, exact: true }).locator(".copyable span").innerText();

/** Runs what the page gives to copy, from a folder that is not the server's. */
const shell = (script: string): string =>
  execFileSync("bash", ["-ec", script], {
    encoding: "utf8",
    stdio: "pipe",
    env: { PATH: `${dirname(BINARY)}:${process.env.PATH}`, VERSION: "1.0.0+a&b" },
  });

async function post(url: string, body: object, token?: string): Promise<void> {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  expect(reply.status, await reply.text()).toBe(200);
}

/** A failed request to `shop` in each of the last minutes. */
function failures(minutes: number): object {
  const spans = Array.from({ length: minutes }, (_, ago) => {
    const start = BigInt(Date.now() - ago * 60_000) * 1_000_000n;
    const ids = { traceId: String(ago + 1).padStart(32, "0"), spanId: "1".repeat(16) };
    const times = { startTimeUnixNano: String(start - 9_000_000n), endTimeUnixNano: String(start) };
    return { ...ids, ...times, name: "GET /cart", kind: 2, status: { code: 2 } };
  });
  const resource = { attributes: [{ key: "service.name", value: { stringValue: "shop" } }] };
  return { resourceSpans: [{ resource, scopeSpans: [{ spans }] }] };
}

test("a Prometheus rule fires through Alertmanager, opens one incident and later resolves its alert", async ({
  served,
  page,
  launch,
}) => {
  await signIn(page, served);
  const write = (name: string, text: string) => writeFileSync(join(served.folder, name), text);
  write("token", served.run("token", "create", "--role", "ingest"));
  const receivers = (await settings(page, "Alertmanager")).replace(/\/etc\/\S+/, join(served.folder, "token"));
  write("am.yml", `route: {receiver: on-call, group_wait: 0s, group_interval: 1s, repeat_interval: 1s}\n${receivers}`);
  const alertmanager = await launch(ALERTMANAGER, [
    "--config.file=am.yml",
    "--storage.path=am",
    "--cluster.listen-address=",
  ]);

  let backlog = 900;
  const exporter = createServer((_, reply) =>
    reply.setHeader("content-type", "text/plain; version=0.0.4").end(`backlog ${backlog}\n`),
  );
  await once(exporter.listen(0, "127.0.0.1").unref(), "listening");
  const labels = { service: "shop", severity: "critical" };
  const rule = { alert: "Backlog", expr: "backlog > 100", labels, annotations: { summary: "Orders pile up" } };
  write("rules.yml", JSON.stringify({ groups: [{ name: "shop", rules: [rule] }] }));
  const at = (address: string) => ({ static_configs: [{ targets: [address] }] });
  const prometheus = {
    global: { scrape_interval: "1s", evaluation_interval: "1s" },
    rule_files: ["rules.yml"],
    alerting: { alertmanagers: [at(alertmanager)] },
    scrape_configs: [{ job_name: "queue", ...at(`127.0.0.1:${(exporter.address() as AddressInfo).port}`) }],
  };
  write("prom.yml", JSON.stringify(prometheus));
  await launch("prometheus", ["--config.file=prom.yml", "--storage.tsdb.path=tsdb"]);

  await page.getByRole("link", { name: /SEV-1.*Orders pile up.*1 alert firing/ }).click({ timeout: 45_000 });
  const alert = page.getByRole("list", { name: "Alerts" }).getByRole("listitem");
  await expect(alert).toContainText(/Firing.*Orders pile up.*job=queue/);
  await expect(alert.getByRole("link", { name: "Alertmanager" })).toHaveAttribute("href", /expr=backlog/);
  await expect(page.getByText("No telemetry has arrived from shop")).toBeVisible();
  const sent = async () => {
    const metrics = await (await fetch(`http://${alertmanager}/metrics`)).text();
    return Number(/^alertmanager_notifications_total\{integration="webhook".*\} (\d+)/m.exec(metrics)?.[1]);
  };
  await expect.poll(sent).toBeGreaterThan(2);

  backlog = 0;
  await expect(alert).toContainText("Resolved");
  await expect(page.locator(".timeline li")).toHaveText([/Opened as SEV-1/, /Alert: Orders/, /Alert resolved: Orders/]);
  const listed: Json = await (await page.request.get(`${served.url}/api/incidents`)).json();
  expect(listed.incidents).toMatchObject([{ service: "shop", severity: "SEV-1", status: "open" }]);
});

test("an empty server turns live with the first data, and changes reach an open page", async ({ served, page }) => {
  await signIn(page, served);
  await expect(page.getByRole("heading", { name: "Waiting for telemetry" })).toBeVisible();
  const address = (protocol: string) => `http://${served.find(new RegExp(`OTLP/${protocol} is on (\\S+)`))}`;
  const endpoint = async (name: string) => shell(`${await settings(page, name)}\nprintenv OTEL_EXPORTER_OTLP_ENDPOINT`);
  expect([await endpoint("SDK over HTTP"), await endpoint("SDK over gRPC")]).toEqual(
    ["HTTP", "gRPC"].map((protocol) => `${address(protocol)}\n`),
  );
  await post(`${address("HTTP")}/v1/traces`, failures(30));
  await expect(page.getByRole("row", { name: /shop/ })).toContainText("Critical");

  await page.getByRole("link", { name: "Connect" }).click();
  await expect(page.getByText("Telemetry has arrived")).toBeVisible();
  const pipeline = `${await settings(page, "Ingest token")}\n${await settings(page, "CI pipeline")}`;
  await open(page, `${served.url}/incidents?service=shop`);
  await page.getByLabel("Title").fill("Carts fail");
  await button(page, "Declare").click();
  await expect(page.getByRole("heading", { name: "Timeline" })).toBeVisible();

  shell(pipeline.replace("my-service", "shop"));
  const time = new Date(Date.now() - 20 * 60_000);
  const flag = { service: "shop", kind: "flag", version: "new-cart", message: "On for all", time };
  await post(`${served.url}/api/changes`, flag, served.run("token", "create", "--role", "ingest"));
  const timeline = page.locator(".timeline li");
  await expect(timeline).toHaveText([/Flag flip new-cart on shop: On for all/, /Opened/, /shop 1\.0\.0\+a&b deployed/]);
  await expect(page.getByRole("figure").first().locator(".marker")).toHaveText(["1.0.0+a&b", "flag"]);
  await page.getByRole("link", { name: "Flag flip new-cart" }).click();
  await expect(page.getByRole("region", { name: "Flag flip" })).toContainText("Only a deployment can be rolled back");
});

test("the page's threshold rule opens an incident, and a restart opens no second one", async ({ served, page }) => {
  await signIn(page, served);
  const rule = (await settings(page, "Threshold rule")).replace("my-service", "shop");
  writeFileSync(join(served.folder, "sitrep.toml"), rule);
  const restart = async () => {
    await page.goto("about:blank");
    await served.stop();
    await served.start(
      ["serve", "--config", "sitrep.toml", "--otlp-http", "off", "--otlp-grpc", "127.0.0.1:0"],
      /gRPC/,
    );
    await open(page, served.url);
  };
  await restart();
  await post(`${served.url}/v1/traces`, failures(9), served.run("token", "create", "--role", "ingest"));
  const incident = page.getByRole("link", { name: /Error rate of shop above 5% for 5 min/ });
  await expect(incident).toContainText("1 alert firing", { timeout: 30_000 });
  await restart();
  await expect(incident).toContainText("1 alert firing");
});

test("an alert brings the cause to a webhook and starts the investigator, with nobody at a page", async ({
  served,
  page,
  launch,
}) => {
  const notices: Json[] = [];
  const receiver = createServer(async (request, reply) => {
    notices.push(await json(request));
    reply.end();
  });
  await once(receiver.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`;
  await served.reconfigure(`[alerts]\ninvestigate = ["SEV-1"]\n[[notify]]\nurl = "${url}"`);
  const token = served.run("token", "create", "--role", "ingest");
  const spans = Array.from({ length: 3_000 }, (_, ago) => {
    const end = BigInt(Date.now() - ago * 1_000) * 1_000_000n;
    const ids = { traceId: String(ago + 1).padStart(32, "0"), spanId: "1".repeat(16) };
    const times = { startTimeUnixNano: String(end - 9_000_000n), endTimeUnixNano: String(end) };
    return { ...ids, ...times, name: "GET /cart", kind: 2, status: { code: ago < 360 && ago % 2 ? 2 : 0 } };
  });
  const resource = { attributes: [{ key: "service.name", value: { stringValue: "shop" } }] };
  await post(`${served.url}/v1/traces`, { resourceSpans: [{ resource, scopeSpans: [{ spans }] }] }, token);

  const labels = { alertname: "Errors", service: "shop", severity: "critical" };
  await post(await alertmanagerFor(served, launch), [{ labels }]);

  await expect.poll(() => notices.map((it) => it.event), { timeout: 60_000 }).toEqual(["incident", "brief"]);
  expect(notices[1].text).toMatch(/^shop: \d\d(\.\d)?% of requests fail \(was 0%\), since /);
  expect(notices[1]).toMatchObject({ severity: "SEV-1", suspects: [{ service: "shop" }] });

  await signIn(page, served);
  await open(page, notices[1].link);
  const panel = page.getByRole("complementary");
  await expect(panel).toContainText(notices[1].text);
  await expect(panel).toContainText("Rule-based investigator");
  await open(page, `${served.url}/connect`);
  await button(page, "Send a test to each").click();
  await expect(page.getByText("Target 1 (webhook, at 127.0.0.1) took the test.")).toBeVisible();
  expect(notices.at(-1).event).toBe("test");
});

test("a person sees why alerts are one incident, splits them, merges them again and undoes that", async ({
  served,
  page,
}) => {
  await signIn(page, served);
  const alert = (service: string) => ({
    status: "firing",
    labels: { alertname: "Restarts", service, node: "worker-3", team: `${service} team` },
    annotations: { runbook_url: `https://wiki.test/${service}` },
  });
  const alerts = ["cart", "search", "mail"].map(alert);
  await post(`${served.url}/api/alerts/alertmanager`, { alerts }, served.run("token", "create", "--role", "ingest"));
  await page.getByRole("link", { name: /Restarts on cart.*3 alerts firing/ }).click();
  const services = page.getByRole("list", { name: "Services that alert" }).getByRole("listitem");
  await expect(services).toHaveText([/^cart/, /search and cart both alert on the node worker-3.*search team/, /^mail/]);
  const heading = page.locator(".page-head");
  await expect(heading).toContainText(/Owner\s*cart team/);
  await expect(heading.getByRole("link", { name: "Runbook" })).toHaveAttribute("href", "https://wiki.test/cart");

  await page.getByLabel("Split off mail").check();
  await button(page, "Split them off").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Restarts on mail");
  await expect(page.locator(".timeline")).toContainText('Split 1 alert of mail off from "Restarts on cart"');

  await button(page, "Merge").click();
  await button(page, "Merge into it").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Restarts on cart");
  await expect(page.getByRole("heading", { name: "3 alerts firing" })).toBeVisible();
  await expect(page.getByLabel("Split off mail")).not.toBeChecked();
  await page.getByRole("listitem").filter({ hasText: "Took in" }).getByRole("link").click();
  await expect(page.getByText("This incident is now a part of")).toBeVisible();
  await button(page, "Undo the merge").click();
  await expect(page.getByText("This incident is now a part of")).toBeHidden();
  const listed: Json = await (await page.request.get(`${served.url}/api/incidents?state=open`)).json();
  expect(listed.total).toBe(2);
});
