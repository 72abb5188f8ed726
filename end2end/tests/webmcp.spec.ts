import {
  activity,
  button,
  call,
  connected,
  expect,
  figures,
  INCIDENT,
  ROLLBACK,
  selectedTab,
  startDemo,
  test,
} from "./fixtures.ts";

test("an agent investigates from outside the page, a person approves, and the service recovers", async ({
  demo,
  page,
}) => {
  await connected(page, demo.url);
  const listed = await (await fetch(`${demo.url}/api/tools`)).json();
  const names = (tools: { name: string }[]) => tools.map((tool) => tool.name).sort();
  expect(names(await page.webmcp.tools())).toEqual(names(listed.tools));
  expect(listed.tools).toHaveLength(12);

  const { service, range } = await call(page, "get_investigation_context");
  expect(range).toEqual({ from: "2026-03-12T14:15:00Z", to: "2026-03-12T14:32:00Z" });
  await expect(page).toHaveURL(demo.url + INCIDENT);
  await expect(figures(page)).toContainText(/18\.4%.*2\.8 s.*24\.1k/);

  const comparison = await call(page, "compare_periods", { service, metric: "error_rate" });
  expect(comparison.ratio).toBeCloseTo(23, 0);
  await expect(selectedTab(page)).toHaveText("Metrics");
  await expect(page.locator("figure.focused")).toContainText("Error rate");

  const { traces } = await call(page, "search_traces", { service, status: "error", min_duration_ms: 3000 });
  await expect(page.getByLabel("Least duration in ms")).toHaveValue("3000");
  await expect(page.getByLabel("Status", { exact: true })).toHaveValue("error");
  const trace = await call(page, "get_trace", { trace_id: traces[0].trace_id });
  await expect(page.getByRole("region", { name: "Trace" })).toContainText("Self time 3.48 s, 91% of the trace");

  await call(page, "search_logs", { service, query: "timeout" });
  await expect(selectedTab(page)).toHaveText("Logs");
  await expect(page.getByRole("searchbox")).toHaveValue("timeout");

  const { deployments } = await call(page, "get_deployments");
  await call(page, "get_deployments", { deployment_id: deployments[0].id });
  await expect(page.getByRole("region", { name: "Deployment" })).toContainText("i.cart_id::text");

  let settled = false;
  const evidence_ids = [comparison.evidence_id, trace.evidence_id];
  const proposal = call(page, "propose_rollback", { ...ROLLBACK, evidence_ids }).finally(() => {
    settled = true;
  });
  const dialog = page.getByRole("dialog");
  await expect(dialog).toContainText(/checkout-api.*v2\.31.*v2\.30.*slowed the cart query/);
  await dialog.getByRole("link", { name: /91% of it/ }).click();
  await expect(page.getByRole("region", { name: "Evidence" })).toContainText(trace.evidence_id);
  await expect(selectedTab(page)).toHaveText("Traces");
  await page.waitForTimeout(3000);
  expect(settled).toBe(false);
  const { approval } = await call(page, "get_incident");
  expect((await call(page, "rollback_deployment", { approval_id: approval.id })).error.code).toBe("APPROVAL_REQUIRED");

  await button(page, "Approve").click();
  const { status, approval_id } = await proposal;
  expect(status).toBe("approved");
  expect((await call(page, "rollback_deployment", { approval_id })).status).toBe("executed");
  await expect(figures(page)).toContainText(/1\.1%.*430 ms/);
  expect((await call(page, "query_metrics", { service, metric: "error_rate" })).stats.last).toBeCloseTo(1.1, 1);

  await button(page, "Resolve").click();
  await expect(page.getByLabel("Change the status")).toHaveText("Resolved");
  await button(page, "Reopen").click();
  await expect(figures(page)).toContainText("1.1%");
  await button(page, "Reset demo").click();
  await button(page, "Erase and start again").click();
  await expect(figures(page)).toContainText("18.4%");
  await expect(activity(page).getByRole("listitem")).toHaveCount(0);
});

test("Cancel ends the call with the person's reply, and nothing runs", async ({ demo, page }) => {
  await connected(page, demo.url + INCIDENT);
  const proposal = call(page, "propose_rollback", ROLLBACK);
  await page.getByLabel("Reply to the proposer").fill("Fix forward instead.");
  await call(page, "get_incident");
  await button(page, "Cancel").click();
  const { status, note, approval_id } = await proposal;
  expect({ status, note }).toEqual({ status: "rejected", note: "Fix forward instead." });
  await expect(page.getByRole("dialog")).toHaveCount(0);
  expect((await call(page, "rollback_deployment", { approval_id })).error.code).toBe("APPROVAL_REQUIRED");
  expect((await call(page, "get_service", { service: "checkout-api" })).version).toBe("v2.31");
});

test("a proposal survives a reload, and the host that lost its call finds the outcome", async ({ demo, page }) => {
  await connected(page, demo.url + INCIDENT);
  call(page, "propose_rollback", ROLLBACK).catch(() => "A reload drops the call.");
  await expect(page.getByRole("dialog")).toBeVisible();
  await page.reload();
  await connected(page);
  await button(page, "Approve").click();
  await expect
    .poll(async () => (await call(page, "get_incident")).approval)
    .toMatchObject({ approved: true, status: "executed" });
});

test("wait_seconds bounds the call, and asking again joins the request", async ({ demo, page }) => {
  await connected(page, demo.url + INCIDENT);
  const first = await call(page, "propose_rollback", { ...ROLLBACK, wait_seconds: 1 });
  expect(first.status).toBe("pending");
  const second = call(page, "propose_rollback", ROLLBACK);
  await expect(activity(page).getByText("propose_rollback")).toHaveCount(2);
  await button(page, "Approve").click();
  expect(await second).toMatchObject({ approval_id: first.approval_id, status: "approved" });
  // The agent never asks for it to run, so the server does.
  await expect(activity(page)).toContainText("Rolled back checkout-api", { timeout: 30_000 });
});

test("an open call and the live updates outlast a killed server", async ({ demo, page, consoleErrors }) => {
  await connected(page, demo.url + INCIDENT);
  const proposal = call(page, "propose_rollback", ROLLBACK);
  await expect(page.getByRole("dialog")).toBeVisible();
  await demo.stop("SIGKILL");
  await expect(page.getByText("Offline, reconnecting")).toBeVisible();
  await startDemo(demo);
  await demo.call("add_incident_note", { text: "Written while the tab was away." });
  await expect(activity(page)).toContainText("Written while the tab was away.");
  await button(page, "Approve").click();
  expect((await proposal).status).toBe("approved");
  expect(consoleErrors.splice(0).filter((error) => !error.includes("net::ERR_"))).toEqual([]);
});

test("an agent moves only its own tab, and not while the person types or has stopped following", async ({
  demo,
  page,
  context,
}) => {
  await connected(page, demo.url + INCIDENT);
  const other = await context.newPage();
  await connected(other, demo.url + INCIDENT);
  await call(page, "search_logs", { query: "timeout" });
  await expect(activity(other)).toContainText(/Browser agent.*search_logs.*ms.*query=timeout/);
  await expect(selectedTab(other)).toHaveText("Overview");

  await page.getByRole("searchbox").fill("half a tho");
  await call(page, "search_traces");
  await expect(page.getByRole("searchbox")).toHaveValue("half a tho");
  await page.getByRole("button", { name: /The agent went to Traces/ }).click();
  await expect(selectedTab(page)).toHaveText("Traces");

  await page.getByRole("checkbox", { name: "Follow" }).uncheck();
  await call(page, "get_deployments");
  await expect(page.getByRole("button", { name: /The agent went to Deployments/ })).toBeVisible();
  await expect(selectedTab(page)).toHaveText("Traces");
});

test("tools outlive route changes, take the dragged window, and report bad calls", async ({ demo, page }) => {
  await connected(page, `${demo.url}/services`);
  await page.getByRole("link", { name: "checkout-api" }).click();
  const plot = await page.locator(".plot").first().boundingBox();
  if (!plot) throw new Error("The chart is not visible.");
  await page.mouse.move(plot.x + 2, plot.y + 40);
  await page.mouse.down();
  await page.mouse.move(plot.x + plot.width / 3, plot.y + 40);
  await page.mouse.up();
  await expect(page).toHaveURL(/from=.*to=/);
  const calm = await call(page, "query_metrics", { service: "checkout-api", metric: "error_rate" });
  expect(calm.stats.max).toBeLessThan(1);
  expect(await page.webmcp.tools()).toHaveLength(12);

  expect((await call(page, "query_metrics", { service: 7 })).error.code).toBe("INVALID_ARGUMENTS");
  await expect(activity(page)).toContainText("INVALID_ARGUMENTS");
});

test("the address and Back follow a person's links and an agent's moves alike", async ({ demo, page }) => {
  await connected(page, demo.url + INCIDENT);
  const deployments = page.getByRole("tab", { name: "Deployments" });
  await deployments.click();
  await expect(selectedTab(page)).toHaveText("Deployments");
  const clicked = page.url();
  await call(page, "get_incident");
  await expect(selectedTab(page)).toHaveText("Overview");
  await deployments.click();
  await expect(page).toHaveURL(clicked);
  await page.goBack();
  await expect(selectedTab(page)).toHaveText("Overview");

  await page.setViewportSize({ width: 900, height: 400 });
  await page.getByRole("link", { name: "Console" }).click();
  await page.getByRole("link", { name: /Connect your own client/ }).click();
  await expect(page.locator("#mcp")).toBeInViewport();
});
