// What a person does with no WebMCP host.

import {
  activity,
  button,
  expect,
  figures,
  INCIDENT,
  open,
  ROLLBACK,
  selectedTab,
  plainTest as test,
} from "./fixtures.ts";

test("with no host, the built-in investigator works the incident, takes a challenge and waits", async ({
  demo,
  page,
}) => {
  await open(page, demo.url + INCIDENT);
  await expect(page.getByText("WebMCP unavailable · in-app demo")).toBeVisible();
  expect(await page.evaluate(() => "modelContext" in document || "modelContext" in navigator)).toBe(false);

  await button(page, "Investigate").click();
  await expect(activity(page)).toContainText("Rule-based investigator");
  await expect(selectedTab(page)).toHaveText("Traces");
  await expect(page.getByRole("dialog")).toContainText(/v2\.31.*v2\.30/, { timeout: 30_000 });

  await page.getByRole("dialog").getByRole("button", { name: "Close" }).click();
  await page.getByLabel("Note or question").fill("could this just be a traffic spike?");
  await button(page, "Ask").click();
  await expect(activity(page)).toContainText(/Unlikely.*23×.*1\.2×/);
  await expect(button(page, "Approve")).toBeHidden();
  await page.getByRole("link", { name: "Review: Roll back checkout-api" }).click();

  await button(page, "Approve").click();
  await expect(figures(page)).toContainText(/1\.1%.*430 ms/);
  await expect(activity(page)).toContainText("Recovery is verified.");
  await expect(page.getByRole("row", { name: /Error rate of checkout-api/ })).toHaveText(/18.4%.*1.1%/);
  await expect(button(page, "Investigate")).toBeVisible();
});

test("Stop stops the investigator", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  await button(page, "Investigate").click();
  await expect(activity(page)).toContainText("get_incident");
  await button(page, "Stop").click();
  await expect(activity(page)).toContainText("Stopped the investigator.");
  await page.waitForTimeout(3000);
  await expect(activity(page).getByRole("listitem").last()).toContainText("Stopped the investigator.");
});

test("a person can do by hand what the tools do", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  await page.getByRole("tab", { name: "Logs" }).click();
  await page.getByRole("searchbox").fill("STATEMENT cancelled");
  await page.getByLabel("Level").selectOption("error");
  await expect(page).toHaveURL(/query=STATEMENT\+cancelled&level=error/);
  await expect(page.locator(".log .message").first()).toContainText("statement cancelled");
  await page
    .getByRole("link", { name: /Open trace/ })
    .first()
    .click();
  const trace = page.getByRole("region", { name: "Trace" });
  await trace.getByRole("link", { name: /SELECT users/ }).click();
  await expect(trace).toContainText("SELECT * FROM users");

  await trace.getByRole("button", { name: "Save as evidence" }).click();
  await expect(page.getByRole("region", { name: "Evidence" })).toContainText("get_trace by Guest");
  await page.getByLabel("Note or question").fill("The cart query times out.");
  await button(page, "Add note").click();
  await expect(activity(page).locator(".note")).toHaveText("The cart query times out.ev-1");

  await page.getByRole("tab", { name: "Metrics" }).click();
  await expect(selectedTab(page)).toHaveText("Metrics");
  await page.locator(".toolbar .menu summary").click();
  await page.getByLabel("Baseline from").fill("2026-03-12T13:00");
  await page.getByLabel("Baseline to").fill("2026-03-12T13:17");
  await button(page, "Apply").click();
  await expect(page.getByRole("figure").filter({ hasText: "Request rate" })).toContainText("baseline 24.1k/min");
  await page.goBack();
  await expect(page.getByRole("figure").filter({ hasText: "Request rate" })).toContainText("baseline 20k/min");

  await page.getByRole("tab", { name: "Deployments" }).click();
  await page.getByLabel("Reason for the rollback").fill("It began with this one.");
  await button(page, "Propose rollback to v2.30").click();
  await expect(page.getByRole("dialog")).toContainText("Proposed by Guest");
});

test("the drawer lists the tools in two groups, and the theme is remembered", async ({ demo, page }) => {
  await open(page, demo.url);
  await button(page, "Capabilities").click();
  const drawer = page.getByRole("region", { name: "Capabilities" });
  await expect(drawer).toContainText(/chrome:\/\/flags.*Observability9.*Operations3/s);
  await drawer.getByText("rollback_deployment", { exact: true }).click();
  await expect(drawer.locator("details[open]")).toContainText(/consequential.*"approval_id"/s);
  await page.keyboard.press("Escape");

  await button(page, "Switch theme").click();
  await page.reload();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
});

test("nothing overflows beside a chat panel, or comes from another origin", async ({ demo, page }) => {
  const origins = new Set<string>();
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  await page.setViewportSize({ width: 900, height: 760 });
  const { traces } = await demo.call("search_traces");
  await demo.call("propose_rollback", ROLLBACK);
  const tabs = ["overview", "metrics", `traces&trace=${traces[0].trace_id}`, "logs", "deployments"];
  for (const path of ["/", "/incidents", "/services", ...tabs.map((tab) => `${INCIDENT}?tab=${tab}`)]) {
    await open(page, demo.url + path);
    const boxes = await page
      .locator("html, main, aside, .card")
      .evaluateAll((all) => all.map((box) => box.scrollWidth - box.clientWidth));
    expect(Math.max(...boxes), path).toBe(0);
    const decide = path.startsWith(INCIDENT) ? button(page, "Approve") : page.getByRole("link", { name: /^Review/ });
    await expect(decide).toBeInViewport({ ratio: 1 });
  }
  expect([...origins]).toEqual([demo.url]);
});

test.describe("without scripts", () => {
  test.use({ javaScriptEnabled: false });

  test("links and forms work, the approval among them", async ({ demo, page }) => {
    await page.goto(demo.url + INCIDENT);
    await page.getByRole("tab", { name: "Logs" }).click();
    await page.getByRole("searchbox").fill("coupon");
    await button(page, "Search").click();
    await expect(page.getByRole("heading", { name: "1 line, newest first" })).toBeVisible();
    await page.getByLabel("Note or question").fill("No scripts here.");
    await button(page, "Add note").click();
    await expect(activity(page)).toContainText("No scripts here.");

    await demo.call("propose_rollback", ROLLBACK);
    await page.reload();
    await button(page, "Approve").click();
    await expect(activity(page)).toContainText("Approved rolling back checkout-api");
    await expect(selectedTab(page)).toHaveText("Logs");
  });
});

test("a version that was rolled back is not offered as one to go back to", async ({ demo, page }) => {
  await open(page, `${demo.url + INCIDENT}?tab=deployments`);
  await page.getByLabel("Reason for the rollback").fill("It began with this one.");
  await button(page, "Propose rollback to v2.30").click();
  await button(page, "Approve").click();
  await expect(page.getByRole("region", { name: "Recovery" })).toContainText("Rolled back");
  await expect(page.getByRole("main").getByRole("heading", { name: "Roll back from v2.31 to v2.30" })).toBeVisible();
  await expect(page.getByRole("main")).toContainText("Undoing it would bring v2.31 back.");
  await expect(button(page, "Propose rollback")).toBeDisabled();
  await page.getByRole("main").getByRole("link", { name: "Optimize checkout query" }).click();
  await expect(page.getByRole("main")).toContainText("v2.31 has been rolled back.");
  await expect(button(page, "Propose rollback")).toBeDisabled();
});

test("what is remembered shows after resolving, though no telemetry arrives", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  await button(page, "Resolve").click();
  await expect(page.getByRole("heading", { name: "Remembered for next time" })).toBeVisible();
});
