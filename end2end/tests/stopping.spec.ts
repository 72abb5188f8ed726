// A person stops what has not been sent: on a running plan, and by resolving its incident.

import { activity, button, expect, INCIDENT, open, ROLLBACK, signIn, plainTest as test } from "./fixtures.ts";

const SETTINGS = `
[gate]
policy = "click"
[services.cart]
by_hand = { command = "deploy cart {to_version}" }
[services.stock]
by_hand = { command = "deploy stock {to_version}" }
`;

test("a person stops a plan while its first step is under way", async ({ served, page }) => {
  await served.reconfigure(SETTINGS);
  const headers = { authorization: `Bearer ${served.run("token", "create", "--role", "ingest")}` };
  for (const service of ["cart", "stock"]) {
    for (const version of ["v1", "v2"]) {
      const body = JSON.stringify({ service, kind: "deploy", version });
      expect((await fetch(`${served.url}/api/changes`, { method: "POST", headers, body })).status).toBe(200);
    }
  }
  const agent = served.run("token", "create", "--role", "agent");
  const proposal = { service: "cart", to_version: "v1", scope: ["stock"], reason: "Both went out together." };
  const { approval_id, link } = await served.call("propose_rollback", proposal, agent);

  await signIn(page, served);
  await open(page, link);
  const main = page.getByRole("main");
  await main.getByRole("button", { name: "Approve", exact: true }).click();
  const outcome = main.getByRole("region", { name: "Recovery" });
  await expect(outcome).toContainText("deploy cart v1");

  await outcome.getByLabel("Reason to stop").fill("Stock is fine");
  await outcome.getByRole("button", { name: "Stop before the next step" }).click();
  await expect(outcome.getByRole("status").first()).toHaveText("Stopping after this step");
  await outcome.getByRole("button", { name: "It has finished" }).click();
  await expect(outcome.getByRole("status")).toHaveText("Stopped");
  await expect(outcome.getByRole("listitem")).toHaveText([/Rolled back cart/, /Not sent stock.*Stock is fine/]);

  expect((await served.call("get_service", { service: "cart" }, agent)).approval.status).toBe("stopped");
  expect((await served.call("rollback_deployment", { approval_id }, agent)).error.hint).toContain("stopped it");
  expect((await served.call("get_service", { service: "stock" }, agent)).version).toBe("v2");
});

test("resolving an incident asks what to do with its waiting request", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  await demo.call("propose_rollback", ROLLBACK);
  await expect(page.getByRole("dialog")).toBeVisible();
  await button(page, "Resolve").click();
  const keep = page.getByRole("button", { name: "Resolve, and keep 1 waiting request" });
  await expect(keep).toBeInViewport({ ratio: 1 });
  await keep.click();
  await button(page, "Reopen").click();
  await expect(page.getByRole("dialog")).toBeVisible();

  await page.getByLabel("Change the status").click();
  await button(page, "Resolved").click();
  await page.getByRole("button", { name: "Resolve, and reject 1 waiting request" }).click();
  await expect(button(page, "Reopen")).toBeVisible();
  await expect(page.getByRole("dialog")).toBeHidden();
  await expect(activity(page)).toContainText("Rejected rolling back checkout-api");
});
