// Rules, silences and SLOs, on a real server that takes real time.

import type { Page } from "@playwright/test";
import {
  button,
  call,
  connected,
  expect,
  forgiveFailedRequests,
  INCIDENT,
  open,
  type Sitrep,
  signIn,
  test,
} from "./fixtures.ts";
import { violations } from "./violations.ts";

let lastTrace = 0;

/** Sends ten requests in each of these minutes before now, of which `failing` says how many fail. */
async function send(served: Sitrep, minutesAgo: number[], failing: (ago: number) => number): Promise<void> {
  const thisMinute = Math.floor(Date.now() / 60_000) * 60_000;
  const spans = minutesAgo.flatMap((ago) =>
    Array.from({ length: 10 }, (_, number) => {
      const start = BigInt(thisMinute - ago * 60_000) * 1_000_000n;
      return {
        traceId: String(++lastTrace).padStart(32, "0"),
        spanId: "1".repeat(16),
        name: "POST /pay",
        kind: 2,
        startTimeUnixNano: String(start),
        endTimeUnixNano: String(start + 9_000_000n),
        attributes: [{ key: "http.route", value: { stringValue: "/pay" } }],
        status: { code: number < failing(ago) ? 2 : 0 },
      };
    }),
  );
  const resource = { attributes: [{ key: "service.name", value: { stringValue: "shop" } }] };
  const token = served.run("token", "create", "--role", "ingest");
  const reply = await fetch(`${served.url}/v1/traces`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${token}` },
    body: JSON.stringify({ resourceSpans: [{ resource, scopeSpans: [{ spans }] }] }),
  });
  expect(reply.status).toBe(200);
}

const minutes = (from: number, to: number): number[] => Array.from({ length: from - to + 1 }, (_, n) => from - n);
const figure = (page: Page, label: string) => page.locator(".figure", { hasText: label }).locator("strong");
const table = (page: Page, name: string) => page.getByRole("group", { name, exact: true });
const toolNames = async (page: Page): Promise<string[]> => (await page.webmcp.tools()).map((tool) => tool.name);

test("an agent proposes a rule and a board, a person edits and accepts both, and the rule opens an incident", async ({
  served,
  page,
}) => {
  test.slow();
  // A short blip an hour ago, and a longer outage half an hour ago.
  await send(served, minutes(90, 10), (ago) => ((ago <= 60 && ago > 57) || (ago <= 30 && ago > 20) ? 6 : 0));
  await signIn(page, served);
  await connected(page);
  expect(await toolNames(page)).toHaveLength(12);
  await page.getByRole("link", { name: "Alerts", exact: true }).click();
  await expect.poll(() => toolNames(page)).toEqual(expect.arrayContaining(["propose_alert_rule", "propose_dashboard"]));
  expect(await toolNames(page)).toHaveLength(14);

  const rule = { service: "shop", metric: "error_rate", op: "above", value: 20, for_minutes: 2 };
  const proposal = { ...rule, filter: 'http.route="/pay"', reason: "Payments failed <b>twice</b> unnoticed." };
  const proposed = await call(page, "propose_alert_rule", proposal);
  expect(proposed).toMatchObject({ status: "pending", link: `${served.url}/alerts/rules/rule-1` });
  expect(proposed.backtest.firings).toHaveLength(2);
  await expect(page.locator(".proposal")).toContainText("Payments failed <b>twice</b> unnoticed.");
  await expect(figure(page, "Would have fired")).toHaveText("2 times");

  await page.getByLabel("For (minutes)").fill("4");
  await page.getByLabel("Title").fill("Payments are failing");
  await expect(figure(page, "Would have fired")).toHaveText("Once");
  await page.reload();
  await expect(figure(page, "Would have fired"), "the edit and its backtest survive a reload").toHaveText("Once");
  expect(await violations(page)).toEqual([]);
  await button(page, "Accept").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Payments are failing");
  await expect(page.locator(".history")).toContainText("It was proposed as");
  expect(await call(page, "propose_alert_rule", proposal)).toMatchObject({ status: "accepted" });

  const panels = [
    { title: "Errors", service: "shop", metric: "error_rate", reason: "The rule watches it" },
    { title: "Traffic", service: "shop", metric: "request_rate", reason: "It rules out a spike" },
  ];
  expect(await call(page, "propose_dashboard", { title: "Shop", reason: "For next time", panels })).toMatchObject({
    status: "pending",
  });
  await page.getByLabel("Keep: Traffic").uncheck();
  await page.getByLabel("Title of panel 1").fill("Failed payments");
  await button(page, "Approve the kept panels").click();
  await expect(page.locator(".tile h2")).toHaveText(["Failed payments"]);

  expect(await call(page, "get_incident")).toMatchObject({ isError: true });
  await send(served, minutes(9, 0), () => 6);
  await page.getByRole("link", { name: "Alerts", exact: true }).click();
  await table(page, "Firing").getByRole("link", { name: "Payments are failing" }).last().waitFor({ timeout: 40_000 });
  expect(await call(page, "get_incident")).toMatchObject({ title: "Payments are failing", alerts_firing: 1 });
  expect((await toolNames(page)).length).toBeLessThanOrEqual(24);
});

test("a silenced SLO burns without an incident, until its silence is ended", async ({
  served,
  page,
  consoleErrors,
}) => {
  test.slow();
  await send(served, minutes(90, 0), (ago) => (ago < 12 ? 5 : 0));
  await signIn(page, served);
  await open(page, `${served.url}/alerts`);
  await page.getByRole("link", { name: "Silence a service" }).click();
  await page.getByLabel("Reason").fill("Load test");
  await button(page, "Silence").click();
  await expect(page.locator(".row", { hasText: "All alerts of shop" })).toContainText("Load test");

  await page.getByRole("link", { name: "New SLO" }).click();
  await page.getByLabel("Objective (%)").fill("100");
  await button(page, "Create the SLO").click();
  await expect(page.getByRole("alert")).toContainText("100 would leave no budget");
  forgiveFailedRequests(consoleErrors);
  await page.getByLabel("Objective (%)").fill("99.9");
  await button(page, "Create the SLO").click();
  await expect(table(page, "Burn rates")).toContainText("Burning");
  expect(await violations(page)).toEqual([]);

  await page.getByRole("link", { name: "Alerts", exact: true }).first().click();
  await expect(table(page, "Firing")).toContainText("Silenced", { timeout: 40_000 });
  expect(await violations(page)).toEqual([]);
  expect(await call(page, "get_incident")).toMatchObject({ isError: true });
  await button(page, /^End now/).click();
  await table(page, "Firing").locator("a[href^='/incidents/']").click();
  await expect(page.getByRole("region", { name: "Brief" })).toContainText(
    "of the 30-day budget of “Availability of shop”",
  );
});

for (const [kind, link, create] of [
  ["rule", "New rule", "Create the rule"],
  ["SLO", "New SLO", "Create the SLO"],
] as const) {
  test(`an edit does not overwrite what someone else saved in the ${kind} meanwhile`, async ({
    demo,
    page,
    consoleErrors,
  }) => {
    await open(page, `${demo.url}/alerts`);
    await page.getByRole("link", { name: link }).click();
    await button(page, create).click();
    await expect(button(page, "Save")).toBeVisible();
    await page.getByLabel("Title").fill("Mine");

    const colleague = await page.context().newPage();
    await open(colleague, page.url());
    await colleague.getByLabel("Title").fill("Theirs");
    await button(colleague, "Save").click();
    const heading = page.getByRole("heading", { level: 1 });
    await page.bringToFront();
    await expect(heading).toHaveText("Theirs");

    await button(page, "Save").click();
    await expect(page.getByRole("alert")).toContainText(`changed this ${kind} meanwhile`);
    forgiveFailedRequests(consoleErrors);
    await open(page, page.url());
    await expect(page.getByLabel("Title")).toHaveValue("Mine");
    await button(page, "Save").click();
    await expect(heading).toHaveText("Mine");
  });
}

test("a rule starts from a chart with its filter, and its backtest catches the incident", async ({ demo, page }) => {
  await open(page, `${demo.url}${INCIDENT}?tab=metrics&metric=error_rate&filter=service.version%3Dv2.31`);
  await page.getByRole("link", { name: "Create alert rule" }).first().click();
  await expect(page.getByLabel("Filter")).toHaveValue('service.version="v2.31"');
  await page.getByLabel("Bound (%)").fill("5");
  await expect(figure(page, "Incidents caught")).toHaveText("1 of 1");
  await page.getByLabel("Filter").fill("service.versoin=v2.31");
  await expect(page.locator(".track-record .notice")).toContainText("service.versoin");
  await page.getByLabel("Filter").fill("");
  await button(page, "Create the rule").click();
  await expect(page.locator(".page-head .health")).toHaveText("Firing");
  await button(page, "Pause").click();
  await expect(page.locator(".page-head .health")).toHaveText("Paused");
  await button(page, "Remove: the rule").click();
  await button(page, "Remove the rule").click();
  await expect(page.getByText("No rules yet")).toBeVisible();
});

test("the last value of a service that has gone silent does not pass as current", async ({ served, page }) => {
  await send(served, minutes(30, 10), () => 0);
  await signIn(page, served);
  await connected(page);
  await call(page, "query_metrics", { service: "shop", metric: "error_rate" });
  await expect(page.locator(".chart .latest").first()).toHaveText(/^no data after .*\d\d:\d\d$/);
  await expect(page.locator(".panel")).toContainText(/0% overall, no data after .*\d\d:\d\d UTC/);
});
