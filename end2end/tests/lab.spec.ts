// The lab: real processes, a real rollback, and the plan as a WebMCP form.

import type { Locator, Page } from "@playwright/test";
import {
  activity,
  button,
  call,
  connected,
  expect,
  forgiveFailedRequests,
  type Json,
  open,
  type Sitrep,
  test,
} from "./fixtures.ts";

const BOTH = {
  service: "checkout",
  to_version: "v1",
  scope: ["checkout", "payment"],
  reason: "Every cart fails since v2.",
};

const plan = (page: Page): Locator => page.getByRole("dialog", { name: /Recovery Plan/ });
const recovery = (page: Page): Locator => page.getByRole("region", { name: "Recovery" });
const included = (page: Page, service: string): Locator => plan(page).getByRole("checkbox", { name: service });
const cart = async (lab: Sitrep): Promise<number> => (await fetch(lab.find(/(http\S+\/cart)/))).status;
const running = async (lab: Sitrep, service: string): Promise<Json> =>
  (await lab.call("get_deployments", { service })).executor;
const toolNames = async (page: Page): Promise<string[]> => (await page.webmcp.tools()).map((tool) => tool.name);
const openLab = (page: Page, lab: Sitrep): Promise<void> => connected(page, `${lab.url}/incidents/lab-checkout`);

async function fill(page: Page, input: object): Promise<{ answer: Promise<Json>; hasSettled: () => boolean }> {
  await expect.poll(() => toolNames(page)).toContain("fill_recovery_plan");
  let settled = false;
  const answer = call(page, "fill_recovery_plan", input).finally(() => {
    settled = true;
  });
  return { answer, hasSettled: () => settled };
}

test("the person drops payment, only checkout changes, and RECOVERED follows the real 200", async ({ lab, page }) => {
  await openLab(page, lab);
  const payment = await running(lab, "payment");
  expect(await cart(lab)).toBe(500);
  expect((await call(page, "get_incident")).brief.suspects[0].service).toBe("checkout");
  const proposal = call(page, "propose_rollback", BOTH);
  await expect(plan(page)).toContainText("Take the currency from the discount");

  await included(page, "payment").uncheck();
  await button(page, "Approve").click();
  const decided = await proposal;
  expect(decided).toMatchObject({ status: "approved", scope: ["checkout"], revision: 2, edited_by_person: true });
  expect(decided.edits).toEqual([{ by: "Guest", change: "Dropped payment" }]);
  expect(await call(page, "rollback_deployment", { approval_id: decided.approval_id })).toMatchObject({
    status: "executed",
    steps: [{ service: "checkout", state: "done" }],
  });
  expect([await cart(lab), await running(lab, "payment")]).toEqual([200, payment]);
  expect(await toolNames(page)).not.toContain("propose_remediation_options");

  await expect(recovery(page).getByText("RECOVERED", { exact: true })).toBeVisible({ timeout: 45_000 });
  await expect(recovery(page).getByRole("row", { name: /GET \/cart/ })).toHaveText(/500.*200/);
  await expect(recovery(page).getByRole("row", { name: /Error rate of checkout/ })).toHaveText(
    /(100|[89]\d(\.\d)?)%.*\D0%/,
  );
  await expect(page.getByText(/Figures for .*, partly from before the rollback/)).toBeVisible();

  await expect.poll(() => toolNames(page)).toContain("propose_remediation_options");
  const options = call(page, "propose_remediation_options", {
    diagnosis: "v2 needs a discount.",
    recommendation: "emergency_hotfix",
  });
  await expect(page.getByRole("button", { name: /Emergency hotfix.*Recommended/ })).toBeVisible();
  await page.getByRole("button", { name: /Fix forward/ }).click();
  const { choice, draft } = await options;
  expect(choice).toBe("fix_forward");
  await expect(page.getByRole("region", { name: "Issue draft" }).locator(".copyable")).toHaveText(draft.markdown);
});

test("the plan warns of a missing endpoint, its forecast is met, and later versions are verified", async ({
  lab,
  page,
}) => {
  const verify = async (version: string): Promise<string> =>
    (await (await fetch(`${lab.url}/api/incidents/lab-checkout/verify?version=${version}`)).json()).verdict;
  const deployFix = async (idle: boolean): Promise<string> => {
    const headers = { "content-type": "application/json" };
    const reply = await fetch(`${lab.url}/api/lab/fix`, { method: "POST", headers, body: JSON.stringify({ idle }) });
    return (await reply.json()).version;
  };
  const coupons = lab.find(/(http\S+)\/cart/).concat("/coupons");
  const proposal = await lab.call("propose_rollback", { ...BOTH, scope: [] });
  expect(proposal).toMatchObject({ forecast: { verdict: "likely_to_help" }, risks: [{ kind: "endpoint_missing" }] });
  await openLab(page, lab);
  await expect(plan(page)).toContainText(/Likely to help.*Expect errors to fall from [\d.]+% to about 0%/);
  await expect(plan(page)).toContainText(/Callers use GET \/coupons .* checkout v1 was never seen to serve/);
  expect((await fetch(coupons)).status).toBe(200);
  await button(page, "Approve").click();
  await expect(recovery(page)).toContainText("Forecast met", { timeout: 45_000 });
  expect((await fetch(coupons)).status).toBe(404);

  const idle = await deployFix(true);
  const served = async (): Promise<Json> =>
    (await lab.call("search_traces", { filter: `service.version="${idle}"`, from: "now-5m" })).total;
  await expect.poll(served).toBeGreaterThan(10);
  expect(await verify(idle)).toBe("not_exercised");
  const fixed = await deployFix(false);
  await expect.poll(() => verify(fixed), { timeout: 45_000 }).toBe("fixed");
  expect([await verify(idle), await verify("v2")]).toEqual(["not_exercised", "back"]);

  await lab.call("propose_rollback", { service: "checkout", to_version: "v2", reason: "A mistake." });
  await button(page, "Approve").click();
  await open(page, `${lab.url}/approvals/${proposal.approval_id}`);
  await expect(recovery(page)).toContainText(/The bad version came back.*checkout v2 came back at/);
});

test("leaving the page just as the plan's form changes does not crash the tab", async ({ lab, page }) => {
  await lab.call("propose_rollback", BOTH);
  await page.addInitScript(() =>
    addEventListener("pagehide", () => document.querySelector("dialog form")?.setAttribute("tooldescription", "New")),
  );
  for (let visit = 0; visit < 3; visit++) {
    await openLab(page, lab);
    await expect.poll(() => toolNames(page)).toContain("fill_recovery_plan");
  }
});

test("an agent fills in the form, and its call waits for the person", async ({ lab, page }) => {
  await lab.call("propose_rollback", { ...BOTH, scope: [] });
  await openLab(page, lab);
  const { answer, hasSettled } = await fill(page, { scope: ["checkout", "payment"], to_version: "v1" });
  await expect(plan(page)).toContainText("Added payment from v2 to v1 · Browser agent");
  await page.waitForTimeout(3_000);
  await expect(included(page, "payment")).toBeChecked();
  await expect(plan(page)).not.toContainText("Edited by a person");
  await page.keyboard.press("Enter");
  expect([hasSettled(), await cart(lab)]).toEqual([false, 500]);

  await included(page, "payment").uncheck();
  await expect(plan(page)).toContainText("Edited by a person");
  const pageHeard = page.waitForResponse("**/approve");
  await button(page, "Approve").click();
  expect(await answer).toEqual(await (await pageHeard).json());
  expect(await answer).toMatchObject({ status: "approved", scope: ["checkout"], revision: 3 });
  await expect.poll(() => cart(lab).catch(() => 0)).toBe(200);
  await expect.poll(() => toolNames(page)).not.toContain("fill_recovery_plan");
});

test("a competing deployment gives PLAN_STALE and no write, and the refreshed plan succeeds", async ({
  lab,
  page,
  consoleErrors,
}) => {
  await openLab(page, lab);
  const proposal = call(page, "propose_rollback", BOTH);
  await included(page, "payment").uncheck();
  await expect(plan(page)).toContainText("Dropped payment");
  const { answer } = await fill(page, { to_version: "v1" });

  await button(page, "Competing deployment").click();
  await expect(plan(page)).toContainText(/PLAN_STALE checkout was deployed again.*v3/);
  expect(await proposal).toMatchObject({ status: "stale", refusal: { code: "PLAN_STALE" } });
  await button(page, "Approve").click();
  expect((await answer).error.code).toBe("PLAN_STALE");
  const competitor = await running(lab, "checkout");
  expect([competitor.live, await cart(lab)]).toEqual(["v3", 500]);

  await button(page, "Refresh plan").click();
  await expect(plan(page)).toContainText("Refreshed: checkout now runs v3");
  await expect(included(page, "payment")).not.toBeChecked();
  expect(await running(lab, "checkout")).toEqual(competitor);
  await button(page, "Approve").click();
  await expect(recovery(page).getByText("RECOVERED", { exact: true })).toBeVisible({ timeout: 45_000 });

  await button(page, "Competing deployment").click();
  await expect(recovery(page)).toContainText(/Changed since it recovered.*since then checkout v4 was deployed/);
  forgiveFailedRequests(consoleErrors);
});

test("a rollback that cures nothing is never RECOVERED, and the lab resets and ends cleanly", async ({ lab, page }) => {
  await openLab(page, lab);
  expect((await fetch(`${lab.url}/api/lab/competing-deployment`, { method: "POST" })).status).toBe(200);
  await lab.call("propose_rollback", { service: "checkout", to_version: "v1", reason: "Why" });
  await plan(page).getByLabel("Target version of checkout").selectOption("v2");
  await expect(plan(page)).toContainText("Changed the target of checkout from v1 to v2");
  await expect(plan(page)).toContainText(/Going back to v2 may not help: .*% of requests to checkout failed/);
  await button(page, "Approve").click();
  await expect(recovery(page).getByRole("status")).toHaveText("Not recovered", { timeout: 45_000 });
  await expect(recovery(page).getByRole("row", { name: /GET \/cart/ })).toHaveText(/500.*500/);
  await expect(activity(page).getByText(/After the rollback/)).toHaveText([/not recovered/]);

  const reloaded = page.waitForEvent("load");
  await button(page, "Reset lab").click();
  await button(page, "Erase and start again").click();
  await reloaded;
  await connected(page);
  await expect(recovery(page)).toBeHidden();
  await button(page, "Investigate").click();
  await expect(plan(page)).toContainText("Roll back checkout", { timeout: 45_000 });

  await page.close();
  await lab.stop("SIGKILL");
  await expect.poll(() => cart(lab).catch(() => "gone")).toBe("gone");
});
