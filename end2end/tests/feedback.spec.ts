// A person sees what became of what they did: outcomes, errors, and where the focus goes.

import type { Locator, Page } from "@playwright/test";
import {
  activity,
  button,
  expect,
  forgiveFailedRequests,
  INCIDENT,
  open,
  ROLLBACK,
  selectedTab,
  signIn,
  startDemo,
  plainTest as test,
} from "./fixtures.ts";

const recovery = (page: Page): Locator => page.getByRole("region", { name: "Recovery" });

const BY_HAND = `
[gate]
policy = "click"
[services.cart]
by_hand = { command = "deploy cart {to_version}" }
`;

test("on a phone the verdict is in sight after approving, and after a reload", async ({ demo, page }) => {
  await page.setViewportSize({ width: 390, height: 844 });
  await demo.call("propose_rollback", ROLLBACK);
  await open(page, demo.url + INCIDENT);
  await button(page, "Approve").click();
  const verdict = recovery(page).getByText("RECOVERED", { exact: true });
  await expect(verdict).toBeInViewport();
  await open(page, demo.url + INCIDENT);
  await expect(verdict).toBeInViewport();

  await page.getByRole("tab", { name: "Logs" }).click();
  await expect(page.getByLabel("Search the logs")).toBeAttached();
  await expect(page.getByRole("tab", { name: "Logs" })).toBeInViewport();
  await page.getByRole("link", { name: "Run action" }).click();
  await expect(page.getByRole("heading", { name: "Run action" })).toBeInViewport();
});

test("a person's own rollback offers the remedies, in sight on a laptop", async ({ demo, page }) => {
  await page.setViewportSize({ width: 1280, height: 800 });
  await open(page, `${demo.url}${INCIDENT}?tab=deployments`);
  await page.getByLabel("Reason for the rollback").fill("It began with this one.");
  await button(page, "Propose rollback to v2.30").click();
  await button(page, "Approve").click();
  const remedies = page.getByRole("region", { name: "What next" }).getByRole("button");
  await expect(remedies).toHaveCount(3);
  for (const remedy of await remedies.all()) await expect(remedy).toBeInViewport({ ratio: 1 });
  await remedies.first().click();
  await expect(page.getByRole("region", { name: "Issue draft" })).toContainText("It began with this one.");
});

test("the queue shows a by-hand command until it is done, and says when refreshing cannot help", async ({
  served,
  page,
}) => {
  await served.reconfigure(BY_HAND);
  const headers = { authorization: `Bearer ${served.run("token", "create", "--role", "ingest")}` };
  const deploy = (version: string) =>
    fetch(`${served.url}/api/changes`, {
      method: "POST",
      headers,
      body: JSON.stringify({ service: "cart", kind: "deploy", version }),
    });
  const agent = served.run("token", "create", "--role", "agent");
  const propose = () => served.call("propose_rollback", { service: "cart", to_version: "v1", reason: "Why" }, agent);
  for (const version of ["v1", "v2"]) await deploy(version);
  await propose();
  await signIn(page, served);
  await open(page, `${served.url}/approvals`);
  await expect(page.getByRole("banner")).toContainText("WebMCP unavailable");
  await expect(page.getByRole("banner")).not.toContainText("demo");
  await button(page, "Approve").click();
  await expect(recovery(page)).toContainText("deploy cart v1");
  await open(page, `${served.url}/approvals`);
  await expect(recovery(page)).toContainText("deploy cart v1");
  await button(page, "It failed").click();
  await button(page, "Mark it as failed").click();

  await expect(recovery(page)).toHaveCount(0);
  await propose();
  await expect(button(page, "Approve")).toBeVisible();
  await deploy("v1");
  await expect(page.getByRole("article")).toContainText("cart already runs v1, so there is nothing to roll back.");
  await expect(button(page, "Refresh plan")).toHaveCount(0);
});

test("an error is in plain words, covers no button, and goes with its cause", async ({ demo, page, consoleErrors }) => {
  await demo.call("propose_rollback", ROLLBACK);
  await open(page, demo.url + INCIDENT);
  const dialog = page.getByRole("dialog");
  await page.getByLabel("Reply to the proposer").fill("Go ahead");
  await demo.stop("SIGKILL");
  await expect(page.getByText("Offline, reconnecting")).toBeVisible();
  await button(page, "Approve").click();
  await expect(dialog.getByRole("alert")).toHaveText(/^Sitrep could not be reached\. Check your connection/);
  await button(page, "Investigate").click();
  await expect(page.locator(".toast")).toContainText("Sitrep could not be reached");
  for (const name of ["Approve", "Reject", "Investigate"]) await button(page, name).click({ trial: true });

  await startDemo(demo);
  await expect(page.getByRole("alert")).toHaveCount(0);
  await expect(page.getByLabel("Reply to the proposer")).toHaveValue("Go ahead");

  await page.getByLabel("Note or question").fill("   ");
  await button(page, "Add note").click();
  await expect(page.getByRole("alert")).toBeVisible();
  await expect(page.getByRole("alert")).not.toContainText("add_incident_note");
  await page.getByLabel("Note or question").fill("A real note");
  await expect(page.getByRole("alert")).toHaveCount(0);
  forgiveFailedRequests(consoleErrors);
});

test("a page whose reads fail keeps what it shows, and says that it is behind", async ({
  demo,
  page,
  consoleErrors,
}) => {
  await open(page, demo.url + INCIDENT);
  await page.route("**/ui/read/**", (route) => route.abort());
  await demo.call("propose_rollback", ROLLBACK);
  await expect(page.getByText("Not up to date")).toBeVisible();
  await expect(selectedTab(page)).toHaveText("Overview");
  await page.unrouteAll();
  await expect(page.getByText("Not up to date")).toHaveCount(0);
  await expect(button(page, "Approve")).toBeVisible();
  forgiveFailedRequests(consoleErrors);
});

test("the focus goes to the heading of an opened page, and to the outcome of an approval", async ({ demo, page }) => {
  await open(page, `${demo.url}/incidents`);
  await page.getByRole("main").getByRole("link", { name: /SEV-1/ }).press("Enter");
  await expect(selectedTab(page)).toHaveText("Overview");
  await expect(page.getByRole("heading", { level: 1 })).toBeFocused();

  const cause = page.getByRole("region", { name: "Brief" }).getByRole("definition").first().getByRole("link");
  await cause.focus();
  await demo.call("propose_rollback", ROLLBACK);
  await expect(activity(page)).toContainText("propose_rollback");
  await expect(cause).toBeFocused();

  await expect(button(page, "Approve")).toBeEnabled();
  await button(page, "Approve").press("Enter");
  await expect(recovery(page)).toBeFocused();
  await expect(recovery(page)).toContainText("RECOVERED");
  await button(page, "Resolve").press("Enter");
  await expect(button(page, "Reopen")).toBeVisible();
  await expect(page.locator(".page-head")).toBeFocused();
});
