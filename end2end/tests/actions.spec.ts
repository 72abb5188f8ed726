// Run action and operational memory, in the demo.

import type { Locator, Page } from "@playwright/test";
import {
  activity,
  button,
  call,
  connected,
  expect,
  forgiveFailedRequests,
  INCIDENT,
  open,
  playScenario,
  test,
} from "./fixtures.ts";

const picker = (page: Page): Locator => page.getByRole("region", { name: "Run action" });
const verdict = (page: Page): Locator => page.getByRole("region", { name: "Recovery" }).getByRole("status");

async function play(page: Page, url: string, scenario: string): Promise<void> {
  await open(page, url + INCIDENT);
  await playScenario(page, scenario);
  await connected(page);
}

test("a person reads a runbook, tries what does not help, and then what does", async ({
  demo,
  page,
  consoleErrors,
}) => {
  await play(page, demo.url, "traffic-spike");
  await page.getByRole("link", { name: "Run action" }).click();
  await expect(picker(page).getByRole("navigation").getByRole("heading")).toHaveText([
    /ops.*Internal operations, synthetic/,
    /runbooks.*Connector/,
  ]);
  await expect(picker(page)).not.toContainText("drop_database");

  await picker(page).getByRole("link", { name: "search" }).click();
  await page.getByLabel("query", { exact: true }).fill("traffic");
  await button(page, "Execute").click();
  await expect(page.getByRole("log", { name: "Latest actions" })).toContainText("a sale needs 12");

  await picker(page)
    .getByRole("link", { name: /^clear_cache/ })
    .click();
  await page.getByLabel("service", { exact: true }).selectOption("inventory-service");
  await button(page, "Execute").click();
  await expect(verdict(page)).toHaveText("Not recovered");

  await picker(page)
    .getByRole("link", { name: /^scale_service/ })
    .click();
  await expect(picker(page).getByRole("heading", { name: "ops.scale_service" })).toBeVisible();
  await page.getByLabel("service", { exact: true }).selectOption("inventory-service");
  await page.getByLabel("replicas", { exact: true }).fill("120");
  await page.getByLabel("Reason").fill("The runbook says so.");
  await button(page, "Request approval").click();
  await expect(page.getByRole("alert")).toContainText("replicas");
  await page.getByLabel("replicas", { exact: true }).fill("12");
  await button(page, "Request approval").click();
  await expect(page.getByRole("dialog")).toContainText('{"service":"inventory-service","replicas":12}');
  await button(page, "Approve").click();
  await expect(verdict(page)).toHaveText("RECOVERED");

  await button(page, "Resolve").click();
  await expect(page.locator(".memory .attempts li")).toHaveText([
    /No recovery followed.*clear_cache/,
    /Followed by recovery.*scale_service/,
  ]);
  forgiveFailedRequests(consoleErrors);
});

test("an agent in the tab gets pending at once, and reads the person's refusal", async ({ demo, page }) => {
  await play(page, demo.url, "bad-zone");
  const tools = async () => (await page.webmcp.tools()).length;
  expect(await tools()).toBe(12);
  const { actions } = await call(page, "get_investigation_context");
  expect(actions).toContainEqual({
    action: "ops.drain_zone",
    server: "ops",
    kind: "operations",
    warning: expect.stringContaining("request"),
  });
  await expect.poll(tools).toBe(14);

  const asked = await call(page, "run_action", {
    action: "ops.drain_zone",
    arguments: { zone: "eu-west-1a" },
    reason: "A guess.",
  });
  expect(asked.status).toBe("pending");
  await expect(activity(page)).toContainText("Waiting on a person to approve ops.drain_zone");
  await page.getByLabel("Reply to the proposer").fill("It is 1b.");
  await button(page, "Cancel").click();
  await expect(page.locator(".timeline").first()).toContainText("Rejected ops.drain_zone for Browser agent");
  expect((await call(page, "get_incident")).actions).toMatchObject([{ status: "rejected", result: "It is 1b." }]);
});

test("the brief recalls an older incident, until a person corrects or deletes the entry", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  const seen = page.getByRole("region", { name: "Seen before" });
  await expect(seen).toContainText(/1 similar incident.*Stock lookups failing.*a deployment.*not proof/s);
  await expect(seen.locator(".attempts li")).toHaveText([
    /No recovery followed.*clear_cache/,
    /Followed by recovery.*v4.13/,
  ]);

  await seen.getByRole("link", { name: "Stock lookups failing" }).click();
  await page.getByText("Correct it").click();
  await page.getByLabel("Note for next time").fill("The cache had <b>nothing</b> to do with it.");
  await page.getByLabel(/Leave out: ops.clear_cache/).check();
  await button(page, "Save the correction").click();
  await expect(page.getByText("Corrected by Guest.")).toBeVisible();
  expect((await demo.call("get_incident")).similar).toMatchObject({
    incidents: [{ note: "The cache had <b>nothing</b> to do with it." }],
    tried: [{ kind: "Deployment", tried: 1, followed_by_recovery: 1 }],
  });

  await page.getByLabel("Delete: what is remembered").click();
  await button(page, "Delete what is remembered").click();
  await expect(page.getByText("Remembered for next time")).toBeHidden();
  await page.goBack();
  await expect(page.getByRole("heading", { name: "Checkout API error rate" })).toBeVisible();
  await expect(seen).toBeHidden();
});
