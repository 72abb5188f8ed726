// Times are in the viewer's zone, and say which that is.

import { button, expect, INCIDENT, open, signIn, plainTest as test } from "./fixtures.ts";

test.use({ timezoneId: "Asia/Kolkata" });

test("the demo stays in UTC until the person switches, and then all of it moves", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  const main = page.getByRole("main");
  await expect(main).toContainText("14:15–14:32 UTC");
  await page.getByText("Add a hypothesis").click();
  await page.getByLabel("Your hypothesis").fill("Half a thought");
  await button(page, "Times in UTC").click();
  await expect(main).toContainText("19:45–20:02 IST");
  await expect(page.getByRole("region", { name: "Brief" })).toContainText("v2.31 at 19:15 IST");
  await expect(main).not.toContainText("UTC");
  await expect(page.getByLabel("Your hypothesis")).toHaveValue("Half a thought");

  await page.locator(".toolbar .menu summary").click();
  await page.getByLabel("From (IST)", { exact: true }).fill("2026-03-12T19:30");
  await button(page, "Apply").click();
  await expect(page).toHaveURL(/from=2026-03-12T14:00:00Z&to=2026-03-12T14:32:00Z/);
  expect(await (await page.request.get(page.url())).text()).toContain("19:30–20:02 IST");
});

test("a time that was typed stays the same moment when the zone is switched", async ({ demo, page }) => {
  await open(page, `${demo.url}/incidents?service=frontend`);
  await page.getByLabel("Started (UTC)").fill("2026-03-12T13:50");
  await button(page, "Times in UTC").click();
  await expect(page.getByLabel("Started (IST)")).toHaveValue("2026-03-12T19:20");
});

test("a server shows the browser's zone from the first page on, and reads forms in it", async ({ served, page }) => {
  const headers = { authorization: `Bearer ${served.run("token", "create", "--role", "ingest")}` };
  const body = JSON.stringify({ service: "cart", kind: "deploy", version: "v1", time: "2025-06-01T10:00:00Z" });
  await fetch(`${served.url}/api/changes`, { method: "POST", headers, body });
  await signIn(page, served);
  await expect(page.getByRole("main")).toContainText("1 Jun 2025 15:30 IST");

  await open(page, `${served.url}/incidents`);
  await page.getByLabel("Title").fill("Carts fail");
  await page.getByLabel("Started (IST)").fill("2025-06-01T15:45");
  await page.getByLabel(/^Ended/).fill("2025-06-01T16:00");
  await button(page, "Declare").click();
  await expect(page).toHaveURL(/carts-fail/);
  const { incidents } = await (await page.request.get(`${served.url}/api/incidents`)).json();
  expect(incidents[0].opened_at).toBe("2025-06-01T10:15:00Z");

  await button(page, /^(Kolkata|Calcutta) time$/).click();
  await expect(page.getByRole("main")).toContainText("10:15–10:30 UTC");
});
