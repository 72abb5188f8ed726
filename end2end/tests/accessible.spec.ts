import {
  activity,
  button,
  expect,
  forgiveFailedRequests,
  INCIDENT,
  open,
  playScenario,
  ROLLBACK,
  signIn,
  plainTest as test,
} from "./fixtures.ts";
import { violations } from "./violations.ts";

test("axe finds nothing on any page of the demo, in either theme", async ({ demo, page, consoleErrors }) => {
  test.slow();
  const { traces, evidence_id } = await demo.call("search_traces", { status: "error" });
  const check = { service: "checkout-api", metric: "error_rate", op: "above", value: 5, last_seconds: 300 };
  await demo.call("add_incident_note", { text: "Errors are up", checks: [check], evidence_ids: [evidence_id] });
  await demo.call("get_service", { service: "none" });
  const { approval_id } = await demo.call("propose_rollback", ROLLBACK);
  await open(page, `${demo.url}${INCIDENT}/report`);
  await demo.call("propose_report_edits", { edits: [{ reason: "It shows the failures", pin: evidence_id }] });
  const views = [
    ...[
      "",
      "?tab=metrics&group=true",
      "?tab=metrics&group_by=k8s.pod.name&filter=http.route!%3Da,http.route!%3Db",
      "?tab=traces&limit=3&group_by=customer.tier",
      "?tab=logs&level=error&columns=customer.id",
      "?tab=logs&group=true",
      "?tab=deployments",
      "?action=ops.scale_service",
    ],
    `?tab=traces&limit=3&trace=${traces[0].trace_id}&evidence=${evidence_id}`,
    ...["/report", "/report?pane=data", "/report?pane=history"],
  ];
  const places = [
    "",
    "incidents",
    "incidents/user-service-latency",
    "services",
    "services/checkout-api",
    "dependencies",
    "infrastructure",
    "dependencies/checkout%20(postgresql)",
    "explore",
    "dashboards",
    "alerts?service=*",
    "alerts/rules/new",
    "alerts/slos/new",
    "approvals",
    `approvals/${approval_id}`,
    "console",
    "audit",
    "settings",
    "nothing",
  ];
  const found = [];
  for (const path of [...views.map((view) => INCIDENT + view), ...places.map((place) => `/${place}`)]) {
    await open(page, demo.url + path);
    found.push(...(await violations(page)));
  }
  for (const name of ["Commands", "Shortcuts", "Capabilities"]) {
    await button(page, name).click();
    await expect(page.locator("dialog.overlay[open], :popover-open")).toBeVisible();
    found.push(...(await violations(page)));
    await page.keyboard.press("Escape");
  }
  await open(page, `${demo.url}${INCIDENT}?tab=deployments`);
  await button(page, "Approve").click();
  await expect(page.getByText("RECOVERED", { exact: true }).first()).toBeVisible();
  forgiveFailedRequests(consoleErrors);
  expect([...found, ...(await violations(page))]).toEqual([]);
});

test("axe finds nothing on the pages of a cluster with a fault", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  await playScenario(page, "failed-rollout");
  const found = [];
  for (const path of ["/infrastructure", "/infrastructure?service=payment-service", "/services/payment-service"]) {
    await open(page, demo.url + path);
    found.push(...(await violations(page)));
  }
  expect(found).toEqual([]);
});

test("axe finds nothing on the way into a server", async ({ served, page, consoleErrors }) => {
  const found = [];
  for (const url of [served.url, served.run("login"), served.run("invite", "--role", "viewer")]) {
    await page.goto(url);
    found.push(...(await violations(page)));
  }
  await signIn(page, served);
  expect([...found, ...(await violations(page))]).toEqual([]);
  forgiveFailedRequests(consoleErrors);
});

test("an agent's calls are announced, and with reduced motion nothing moves", async ({ demo, page }) => {
  const chart = `${demo.url}${INCIDENT}?tab=metrics&metric=error_rate`;
  const animation = () => page.locator(".focused").evaluate((focused) => getComputedStyle(focused).animationName);
  await open(page, chart);
  expect(await animation()).not.toBe("none");
  await page.emulateMedia({ reducedMotion: "reduce" });
  expect(await animation()).toBe("none");

  const region = await activity(page).elementHandle();
  await demo.call("get_deployments");
  await expect.poll(() => region?.textContent()).toContain("get_deployments");
  expect(await region?.getAttribute("aria-live")).toBe("polite");
});

test("a full activity list announces only its new entry", async ({ demo, page }) => {
  for (let nth = 0; nth < 200; nth++) await demo.call("get_deployments", { limit: 1 + (nth % 9) });
  await open(page, demo.url + INCIDENT);
  const entries = activity(page).getByRole("listitem");
  await expect(entries).toHaveCount(200);
  await entries.last().evaluate((entry) => entry.setAttribute("data-seen", ""));
  await demo.call("search_logs", { query: "timeout" });
  await expect(entries.last()).toContainText("search_logs");
  await expect(entries.nth(198)).toHaveAttribute("data-seen");
});

test.describe("on a phone", () => {
  test.use({ viewport: { width: 375, height: 667 }, hasTouch: true, isMobile: true });

  test("a request is read and approved", async ({ demo, page }) => {
    const { approval_id } = await demo.call("propose_rollback", ROLLBACK);
    await open(page, `${demo.url}/approvals/${approval_id}`);
    await expect(page.getByRole("heading", { name: "Roll back checkout-api" })).toBeInViewport();
    await expect(page.getByRole("main")).toContainText(/v2\.31.*v2\.30.*slowed the cart query/);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);
    expect((await button(page, "Approve").boundingBox())?.height).toBeGreaterThanOrEqual(40);
    await button(page, "Approve").tap();
    await expect(page.getByText("RECOVERED", { exact: true }).first()).toBeVisible();
  });
});
