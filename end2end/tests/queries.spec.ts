// Filtering, grouping and paging in the page.

import type { Locator, Page } from "@playwright/test";
import { button, call, connected, expect, INCIDENT, open, type Sitrep, signIn, test } from "./fixtures.ts";

const field = (page: Page, name: string): Locator => page.getByRole("combobox", { name, exact: true });
const link = (page: Page, name: string | RegExp): Locator => page.getByRole("link", { name, exact: true });
const parameter = (page: Page, name: string): string | null => new URL(page.url()).searchParams.get(name);

async function drag(page: Page, from: [number, number], to: [number, number]): Promise<void> {
  const box = await page.locator(".density .plot").boundingBox();
  if (!box) throw new Error("There is no chart");
  await page.mouse.move(box.x + from[0] * box.width, box.y + from[1] * box.height);
  await page.mouse.down();
  await page.mouse.move(box.x + to[0] * box.width, box.y + to[1] * box.height, { steps: 3 });
  await page.mouse.up();
}

async function sendLog(served: Sitrep, message: string): Promise<void> {
  const resource = { attributes: [{ key: "service.name", value: { stringValue: "api" } }] };
  const record = { timeUnixNano: `${Date.now()}000000`, body: { stringValue: message } };
  const reply = await fetch(`http://${served.find(/OTLP\/HTTP is on (\S+)/)}/v1/logs`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ resourceLogs: [{ resource, scopeLogs: [{ logRecords: [record] }] }] }),
  });
  expect(reply.status).toBe(200);
}

test("the bar completes a key and a value, shows a mistake, and submits with the search beside it", async ({
  page,
  demo,
}) => {
  await open(page, `${demo.url}${INCIDENT}?tab=logs`);
  await page.getByLabel("Search the logs").fill("placed");
  await field(page, "Filter").pressSequentially("tier");
  await page.getByRole("option", { name: /customer.tier/ }).click();
  await expect(page.getByRole("option", { name: /^business/ })).toBeVisible();
  await page.keyboard.press("ArrowUp");
  await page.keyboard.press("Enter");
  await expect.poll(() => parameter(page, "filter")).toBe('customer.tier="business"');
  expect(parameter(page, "query")).toBe("placed");
  const { total } = await demo.call("search_logs", {
    service: "checkout-api",
    query: "placed",
    filter: "customer.tier=business",
  });
  await expect(page.getByRole("heading", { name: `${total} lines, newest first` })).toBeVisible();

  await field(page, "Filter").fill("customer.tier=plus, b");
  await button(page, "Run").click();
  await expect(page.locator(".filter-bar .problem")).toContainText("character 22");
  await field(page, "Filter").fill("customer.teir=plus");
  await button(page, "Run").click();
  await expect(page.locator(".notice")).toContainText("Did you mean customer.tier?");
});

test("an agent's grouping fills the bar, and a person narrows it from the legend", async ({ page, demo }) => {
  await connected(page, demo.url + INCIDENT);
  const filter = 'http.route="/api/checkout"';
  await call(page, "query_metrics", {
    service: "checkout-api",
    metric: "error_rate",
    filter,
    group_by: "k8s.pod.name",
  });
  await expect(field(page, "Filter")).toHaveValue(filter);
  await expect(field(page, "Group by")).toHaveValue("k8s.pod.name");
  const legend = page.getByRole("list", { name: "Error rate by k8s.pod.name" });
  await expect(legend.getByRole("listitem")).toHaveCount(3);
  await legend.getByRole("link", { name: "Exclude k8s.pod.name checkout-api-1" }).click();
  await expect(legend.getByRole("listitem")).toHaveCount(2);
  await legend.getByRole("link", { name: "checkout-api-2", exact: true }).click();
  await expect(field(page, "Filter")).toHaveValue(/k8s.pod.name="checkout-api-2"$/);
  await expect(field(page, "Group by")).toHaveValue("");
});

test("an endpoint's errors lead to its traces, and a span's attribute to a grouping", async ({ page, demo }) => {
  await open(page, `${demo.url}/services/checkout-api?last=15m`);
  const endpoints = page.getByRole("table", { name: "Endpoints" });
  const names = endpoints.getByRole("rowheader");
  await expect(names).toHaveText(["POST /api/checkout", "GET /api/cart"]);
  await endpoints.getByRole("link", { name: "p95" }).click();
  await expect(endpoints.locator("[aria-sort=descending]")).toHaveText("p95");
  await endpoints.getByRole("link", { name: "p95" }).click();
  await expect(names).toHaveText(["GET /api/cart", "POST /api/checkout"]);
  await endpoints.locator("td.critical").getByRole("link", { name: /%$/ }).click();
  await expect(field(page, "Filter")).toHaveValue('service.endpoint="POST /api/checkout"');
  await page.locator("a.trace.error").first().click();
  await page.locator("a.span", { hasText: "POST /api/checkout" }).click();
  await link(page, "Group by customer.tier").click();
  await expect(page.locator(".group .value")).toHaveText(["free", "plus", "business"]);
});

test("dragging over the heat map chooses a time and durations, and pages do not overlap", async ({ page, demo }) => {
  await open(page, `${demo.url}${INCIDENT}?tab=traces`);
  const ids = page.locator("a.trace code");
  const first = await ids.allTextContents();
  await link(page, "Next page").click();
  await expect(link(page, "First page")).toBeVisible();
  expect(new Set([...first, ...(await ids.allTextContents())]).size).toBe(100);

  await drag(page, [0.5, 0], [0.95, 0.2]);
  await expect(page.getByLabel("Least duration in ms")).not.toHaveValue("");
  const least = Number(parameter(page, "min_duration_ms"));
  expect(parameter(page, "from")).toMatch(/T14:23/);
  const shown = await page.locator("a.trace .number").allTextContents();
  expect(shown.length).toBeGreaterThan(0);
  for (const duration of shown) expect(1_000 * Number.parseFloat(duration)).toBeGreaterThanOrEqual(least - 10);
});

test("a log's attribute becomes a column, and the lines around it are its pod's", async ({ page, demo }) => {
  await open(page, `${demo.url}${INCIDENT}?tab=logs&query=statement+cancelled`);
  await page.locator(".log summary").first().click();
  await link(page, "Show customer.id as a column").click();
  await expect(page.locator(".log .column").first()).toHaveText(/^synthetic-\d\d$/);
  await page.locator(".log summary").first().click();
  await link(page, "Show the lines around it").click();
  await expect(field(page, "Filter")).toHaveValue(/^service.instance="checkout-api-\d"$/);
  await expect(page.locator(".log-row.focused")).toContainText("statement cancelled");
  await expect(page.locator(".log .message", { hasText: "placed" }).first()).toBeVisible();
});

test("the live tail follows new lines until it is paused, and folds a stack trace", async ({ page, served }) => {
  await sendLog(served, "first");
  await signIn(page, served);
  await open(page, `${served.url}/explore?tab=logs&last=5m`);
  const lines = page.locator(".log .message");
  await sendLog(served, "second\n  at one\n  at two");
  await expect(lines).toHaveText(["second2 more lines", "first"], { timeout: 20_000 });
  await link(page, "Pause").click();
  await expect(link(page, "Resume")).toBeVisible();
  // A window ends on a whole second, so the paused one reaches a little past the click.
  await page.waitForTimeout(1_500);
  await sendLog(served, "third");
  await page.reload();
  await page.locator("body[data-hydrated]").waitFor();
  await expect(lines).toHaveCount(2);
  await link(page, "Resume").click();
  await expect(lines.first()).toHaveText("third");
  await expect(page.locator(".scope summary")).toHaveText("The last 5 min");
});

test("a database has its own page, and incidents can be searched", async ({ page, demo }) => {
  await open(page, `${demo.url}/dependencies?last=15m`);
  await expect(page.getByRole("table", { name: "Databases" }).getByRole("rowheader").first()).toHaveText(
    "checkout (postgresql)",
  );
  await link(page, "checkout (postgresql)").click();
  await expect(page.getByRole("table", { name: "Services that use it" }).getByRole("rowheader")).toHaveText([
    "checkout-api",
  ]);

  await open(page, `${demo.url}/incidents`);
  await page.getByLabel("Open or resolved").selectOption("resolved");
  await expect(page.getByRole("heading", { name: "2 incidents" })).toBeVisible();
  await page.getByLabel("Search the incidents").fill("profile");
  await page.keyboard.press("Enter");
  await expect(page.locator("a.row strong")).toHaveText(["Slow profile reads"]);
});
