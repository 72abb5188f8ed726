import axe from "axe-core";
import { activity, button, expect, forgiveFailedRequests, INCIDENT, open, plainTest as test } from "./fixtures.ts";

test("a person reads and edits the incident's checks, and judges versions by them", async ({
  page,
  demo,
  consoleErrors,
}) => {
  await open(page, demo.url + INCIDENT);
  const card = page.locator("#signature");
  await expect(card).toContainText("2 checks of checkout-api", { timeout: 30_000 });
  const checks = card.getByRole("list", { name: "Checks" }).getByRole("listitem");
  await expect(checks).toHaveCount(0);
  await card.getByRole("heading", { name: "Test of the fix" }).click();
  await expect(checks).toContainText(["Errors on POST /api/checkout", "Slowness on POST /api/checkout"]);

  await card.getByText("Add a check").click();
  const requests = card.getByRole("textbox", { name: "In the requests" });
  await requests.fill('http.route="/api/crat"');
  await button(page, "Add the check").click();
  await expect(card.getByRole("alert")).toContainText("No stored request");
  forgiveFailedRequests(consoleErrors);
  await requests.fill('http.route="/api/cart"');
  await button(page, "Add the check").click();
  await expect(checks.nth(2)).toContainText("Does not fire on the incident");
  await expect(activity(page)).toContainText("Added a check to the signature");

  await checks.nth(2).getByText("Edit", { exact: true }).click();
  await button(page, "Remove: the check").click();
  await button(page, "Remove the check").click();
  await expect(checks).toHaveCount(2);
  await checks.first().getByText("Edit", { exact: true }).click();
  await checks.first().getByLabel("Threshold").fill("3");
  await button(page, "Save the check").click();
  await expect(checks).toContainText(["Fires above 3%", "Slowness"]);
  await expect(checks).toHaveCount(2);

  const newest = card.getByRole("list", { name: "Verdicts" }).getByRole("listitem").first();
  for (const [version, verdict] of [
    ["v2.32", "Not exercised"],
    ["v2.30", "Fixed"],
    ["v2.31", "Back"],
  ]) {
    await card.getByRole("textbox", { name: "Version" }).fill(version);
    await button(page, "Judge the version").click();
    await expect(newest).toContainText(new RegExp(`^${verdict}.*${version}`));
  }
  await page.evaluate(axe.source);
  const audit: axe.AxeResults = await page.evaluate("axe.run('#signature')");
  expect(audit.violations).toEqual([]);
  await newest.getByRole("link").click();
  await expect(page).toHaveURL(/services\/checkout-api.*v2\.31/);
});
