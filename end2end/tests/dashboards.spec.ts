import { readFileSync } from "node:fs";
import type { Locator, Page } from "@playwright/test";
import { button, call, connected, expect, forgiveFailedRequests, INCIDENT, open, test } from "./fixtures.ts";
import { violations } from "./violations.ts";

const PANELS = [
  { title: "Errors", service: "$service", metric: "error_rate", reason: "It paged" },
  { title: "Traffic", service: "$service", metric: "request_rate", reason: "It rules out a spike" },
  { title: "Latency", service: "$service", metric: "p95_latency", reason: "It rose first" },
  { title: "Lines", service: "$service", level: "error", reason: "They name the cause" },
];
const FILE = {
  sitrep_dashboard: 1,
  title: "Shop",
  variables: { service: "checkout-api" },
  panels: PANELS.map(({ reason: _, ...panel }) => panel),
};

const titles = (page: Page): Locator => page.locator(".tile h2");
const tile = (page: Page, name: string): Locator => page.getByRole("region", { name, exact: true });
const overflow = (): number => document.documentElement.scrollWidth - innerWidth;

async function upload(page: Page, url: string, buffer: Buffer): Promise<void> {
  await open(page, `${url}/dashboards`);
  await page.getByLabel("Dashboard file").setInputFiles({ name: "board.json", mimeType: "application/json", buffer });
  await button(page, "Import").click();
}

async function imported(page: Page, url: string, buffer: Buffer = Buffer.from(JSON.stringify(FILE))): Promise<void> {
  await upload(page, url, buffer);
  await page.waitForURL(/board-\d/);
  await page.locator("body[data-hydrated]").waitFor();
}

test("an agent proposes a board, and a person edits, approves and undoes it", async ({ demo, page }) => {
  test.slow();
  const tools = async (): Promise<string[]> => (await page.webmcp.tools()).map((tool) => tool.name);
  await connected(page, demo.url + INCIDENT);
  expect(await tools()).toHaveLength(12);
  expect((await call(page, "get_investigation_context")).more_tools).toContain("/dashboards");
  await page.getByRole("link", { name: "Dashboards" }).click();
  await expect.poll(tools).toContain("propose_dashboard");

  const proposal = { title: "Checkout", reason: "For next time", variables: ["service=checkout-api"], panels: PANELS };
  const { status, link } = await call(page, "propose_dashboard", proposal);
  expect(status).toBe("pending");
  await expect(page).toHaveURL(link);
  await expect(tile(page, "Errors")).toContainText("It paged");
  await expect(tile(page, "Errors").getByRole("img", { name: /Error rate of checkout-api: \d/ })).toBeVisible();
  expect(await violations(page)).toEqual([]);

  await page.getByLabel("Keep: Traffic").uncheck();
  await page.getByLabel("Title of panel 1").fill("Failures");
  await button(page, "Approve the kept panels").click();
  await expect(titles(page)).toHaveText(["Failures", "Latency", "Lines"]);
  await expect(page.locator(".last-change")).toContainText(/Browser agent.*kept 3/);
  const { dashboard_proposals } = await call(page, "get_investigation_context");
  expect(dashboard_proposals[0].outcomes).toEqual(["applied", "dropped", "applied", "applied"]);
  expect(await violations(page)).toEqual([]);

  await button(page, "Undo").click();
  await expect(page.getByText("This dashboard has been deleted")).toBeVisible();
  await button(page, "Restore").click();
  await expect(titles(page)).toHaveCount(3);

  await page.getByLabel("$service").selectOption("user-service");
  await expect(tile(page, "Latency")).toContainText("of user-service");
  await tile(page, "Latency").getByRole("link", { name: "Latency", exact: true }).click();
  await expect(page).toHaveURL(/explore\?tab=metrics&service=user-service&metric=p95_latency/);
  expect(await tools()).toContain("propose_dashboard");
});

test("panels move by keyboard and by pointer, and share a cursor", async ({ demo, page }) => {
  await imported(page, demo.url);
  const handle = button(page, "Move Errors");
  await handle.press("ArrowRight");
  await page.keyboard.press("ArrowRight");
  await expect(titles(page)).toHaveText(["Traffic", "Latency", "Errors", "Lines"]);
  await expect(handle).toBeFocused();
  await expect(page.locator(".announcement")).toHaveText("Moved “Errors” to position 3 of 4");

  await handle.dragTo(tile(page, "Traffic"));
  await expect(titles(page)).toHaveText(["Errors", "Traffic", "Latency", "Lines"]);
  await tile(page, "Errors").locator(".plot").hover();
  await expect(page.locator(".tile line.cursor")).toHaveCount(3);

  await page.getByLabel("Change Traffic").click();
  await button(page, "Full width").click();
  await expect(tile(page, "Traffic")).toHaveClass(/full/);
  await page.getByLabel("Change Traffic").click();
  await button(page, "Remove").click();
  await expect(titles(page)).toHaveCount(3);
  await page.setViewportSize({ width: 400, height: 800 });
  expect(await page.evaluate(overflow)).toBeLessThanOrEqual(0);
});

test("views of the workspace become panels, which survive export and import", async ({ demo, page, consoleErrors }) => {
  test.slow();
  await open(page, `${demo.url}${INCIDENT}?tab=metrics`);
  const rule = page.getByRole("link", { name: "Create alert rule" }).first();
  await expect(rule).toHaveAttribute("href", /^\/alerts\/rules\/new\?.*service=checkout-api&metric=error_rate$/);
  const add = page.getByRole("link", { name: "Add to dashboard" });
  await add.first().click();
  await page.getByLabel("The new dashboard's title").fill("Café");
  expect(await violations(page)).toEqual([]);
  await button(page, "Add").click();
  await expect(titles(page)).toHaveText(["Error rate of checkout-api"]);
  for (const view of ["metrics", "logs&level=error", "traces&status=error"]) {
    await open(page, `${demo.url}${INCIDENT}?tab=${view}`);
    await page.locator("section.card").getByRole("link", { name: "Add to dashboard" }).first().click();
    await button(page, "Add").click();
    await page.waitForURL(/board-1/);
  }
  await expect(titles(page)).toHaveText([/^Error rate/, /^Requests of checkout-api by/, /^Logs of/, /^Failed traces/]);
  expect(await violations(page)).toEqual([]);
  const before = await titles(page).allTextContents();

  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "Export" }).click();
  const text = readFileSync(await (await download).path(), "utf8");
  await imported(page, demo.url, Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"));
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Café");
  await expect(titles(page)).toHaveText(before);

  await upload(page, demo.url, Buffer.from('{"schemaVersion": 39, "panels": []}'));
  await expect(page.getByRole("alert")).toContainText("Grafana");
  forgiveFailedRequests(consoleErrors);
});

test("an edit never overwrites someone else's unseen", async ({ demo, page, newBrowser, consoleErrors }) => {
  await imported(page, demo.url);
  const other = await newBrowser();
  for (const each of [page, other]) await open(each, `${demo.url}/dashboards/board-1?panel=1`);
  await page.getByLabel("Title", { exact: true }).fill("Mine");
  await other.getByLabel("Metric", { exact: true }).fill("db_latency");
  await button(other, "Save").click();
  await expect(tile(page, "Errors")).toContainText("Database latency");

  await button(page, "Save").click();
  await expect(page.getByRole("alert")).toContainText("Someone else has changed");
  await open(page, page.url());
  await expect(page.getByLabel("Title", { exact: true })).toHaveValue("Mine");
  await button(page, "Save").click();
  await expect(tile(other, "Mine")).toContainText("Database latency");
  forgiveFailedRequests(consoleErrors);
});

test("a panel that was too slow for the page is read by itself", async ({ demo, page }) => {
  await imported(page, demo.url);
  await page.route("**/ui/read/dashboard", async (route) => {
    const json = await (await route.fetch()).json();
    json.Ok.panels[0].content = null;
    await route.fulfill({ json });
  });
  const second = page.waitForRequest("**/ui/read/panels");
  await page.getByLabel("$service").selectOption("user-service");
  await second;
  await expect(tile(page, "Errors").getByRole("img", { name: /Error rate of user-service/ })).toBeVisible();
});
