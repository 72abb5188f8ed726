// Which request the dialog shows, and what its buttons do.

import type { Locator, Page } from "@playwright/test";
import { activity, button, call, connected, expect, INCIDENT, open, ROLLBACK, reject, test } from "./fixtures.ts";

const FRONTEND = { service: "frontend", to_version: "v8.6", reason: "A second idea." };
const SCOPE = ["checkout-api", "payment-service"];
const dialog = (page: Page): Locator => page.getByRole("dialog");
const review = (page: Page, service: string): Locator =>
  page.getByRole("link", { name: `Review: Roll back ${service}` });

test("a colleague's request opens the dialog only on the pages that it is about", async ({ demo, page }) => {
  await demo.call("propose_rollback", ROLLBACK);
  for (const path of ["/", "/settings", "/services/frontend", "/incidents/user-service-latency"]) {
    await open(page, demo.url + path);
    await expect(review(page, "checkout-api"), path).toBeVisible();
    await expect(button(page, "Approve"), path).toHaveCount(0);
  }
  await review(page, "checkout-api").click();
  await expect(dialog(page)).toContainText("Roll back checkout-api");
  for (const path of [INCIDENT, "/services/checkout-api"]) {
    await open(page, demo.url + path);
    await expect(dialog(page), path).toContainText("Roll back checkout-api");
  }
});

test("after proposing, the dialog shows that request and not the oldest", async ({ demo, page }) => {
  await demo.call("propose_rollback", FRONTEND);
  await connected(page, `${demo.url}${INCIDENT}?tab=deployments`);
  await review(page, "frontend").click();
  await expect(dialog(page)).toContainText("Roll back frontend");
  await page.getByLabel("Reason for the rollback").fill("It began with this one.");
  await button(page, "Propose rollback to v2.30").click();
  await expect(dialog(page)).toContainText("Roll back checkout-api");
  await page.reload();
  await connected(page);
  await expect(dialog(page)).toContainText("Roll back checkout-api");

  await call(page, "propose_rollback", {
    ...FRONTEND,
    service: "payment-service",
    to_version: "v1.19",
    wait_seconds: 0,
  });
  await expect(dialog(page)).toContainText("Roll back payment-service");
});

test("the dialog never changes to another request by itself", async ({ demo, page, newBrowser }) => {
  await connected(page, demo.url + INCIDENT);
  await demo.call("propose_rollback", ROLLBACK);
  const reply = page.getByLabel("Reply to the proposer");
  await reply.fill("About checkout.");
  await call(page, "propose_rollback", { ...FRONTEND, wait_seconds: 0 });
  await expect(review(page, "frontend")).toBeVisible();
  await expect(dialog(page)).toContainText("Roll back checkout-api");
  await expect(reply).toHaveValue("About checkout.");

  const colleague = await newBrowser();
  await open(colleague, demo.url + INCIDENT);
  await reject(colleague);
  for (const each of [page, colleague]) await expect(dialog(each)).toHaveCount(0);
  await demo.call("add_incident_note", { text: "A later update." });
  await expect(page.getByText("A later update.").first()).toBeVisible();
  await expect(button(page, "Approve")).toHaveCount(0);
  await review(page, "frontend").click();
  await expect(dialog(page)).toContainText("Roll back frontend");
  await expect(reply).toHaveValue("");
});

test("a colleague's request is rejected only after a confirmation, and closing decides nothing", async ({
  demo,
  page,
}) => {
  const status = async () => (await demo.call("get_incident")).approval.status;
  await demo.call("propose_rollback", ROLLBACK);
  await open(page, demo.url + INCIDENT);
  await expect(button(page, "Cancel")).toHaveCount(0);
  await button(page, "Reject").click();
  await expect(page.getByRole("alertdialog")).toContainText("Rejecting ends it for everyone");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alertdialog")).toHaveCount(0);
  await button(page, "Close").click();
  await expect(dialog(page)).toHaveCount(0);
  expect(await status()).toBe("pending");

  await review(page, "checkout-api").click();
  await reject(page);
  await expect.poll(status).toBe("rejected");
});

test("an agent that fills in the form opens the dialog again", async ({ demo, page }) => {
  await demo.call("propose_rollback", ROLLBACK);
  await connected(page, demo.url + INCIDENT);
  await button(page, "Close").click();
  const answer = call(page, "fill_recovery_plan", { to_version: "v2.29" });
  await expect(dialog(page)).toContainText("Changed the target of checkout-api from v2.30 to v2.29");
  await button(page, "Approve").click();
  expect(await answer).toMatchObject({ status: "approved", to_version: "v2.29" });
});

test("a click that was on its way when Approve appeared approves nothing", async ({ demo, page }) => {
  await page.clock.install();
  await open(page, demo.url + INCIDENT);
  await page.clock.pauseAt(Date.now() + 5_000);
  await demo.call("propose_rollback", ROLLBACK);
  const approve = button(page, "Approve");
  await approve.click({ force: true });
  await page.clock.resume();
  await expect(approve).toBeEnabled();
  expect((await demo.call("get_incident")).approval.status).toBe("pending");
  await approve.click();
  await expect(page.getByRole("region", { name: "Recovery" })).toBeVisible();
});

test("Enter on a checkbox decides nothing", async ({ demo, page }) => {
  await demo.call("propose_rollback", { ...ROLLBACK, scope: SCOPE });
  await demo.call("propose_report_edits", { edits: [{ reason: "Why", section: "summary", text: "A sentence." }] });
  await open(page, `${demo.url}${INCIDENT}/report`);
  await page.getByLabel("Keep: Why").press("Enter");
  await dialog(page).getByRole("checkbox").first().press("Enter");
  await dialog(page).getByRole("combobox").first().press("Enter");
  await demo.call("add_incident_note", { text: "A later update." });
  await expect(activity(page)).toContainText("A later update.");
  await expect(page.getByLabel("Keep: Why")).toBeVisible();
  expect((await demo.call("get_incident")).approval.status).toBe("pending");
});

test("a service that is unticked before hydration stays out of the plan", async ({ demo, page }) => {
  await demo.call("propose_rollback", { ...ROLLBACK, scope: SCOPE });
  const { promise: unticked, resolve } = Promise.withResolvers<void>();
  await page.route("**/*.wasm", (route) => unticked.then(() => route.continue()));
  await page.goto(demo.url + INCIDENT, { waitUntil: "domcontentloaded" });
  const payments = dialog(page).getByRole("checkbox", { name: "payment-service" });
  await payments.uncheck();
  resolve();
  await expect(dialog(page)).toContainText("revision 2");
  await expect(payments).not.toBeChecked();
});

test("Approve takes no click just after an agent has filled in the form", async ({ demo, page }) => {
  await demo.call("propose_rollback", ROLLBACK);
  await page.clock.install();
  await connected(page, demo.url + INCIDENT);
  await expect(button(page, "Approve")).toBeEnabled();
  await page.clock.pauseAt(Date.now() + 5_000);
  const answer = call(page, "fill_recovery_plan", { to_version: "v2.29" });
  await expect(button(page, "Approve")).toBeDisabled();
  await page.clock.resume();
  await button(page, "Approve").click();
  expect(await answer).toMatchObject({ status: "approved", to_version: "v2.29" });
});

test("Approve takes no click just after someone else has changed the plan", async ({ demo, page, newBrowser }) => {
  await demo.call("propose_rollback", ROLLBACK);
  const colleague = await newBrowser();
  await page.clock.install();
  for (const each of [page, colleague]) await open(each, demo.url + INCIDENT);
  await expect(button(page, "Approve")).toBeEnabled();
  await page.clock.pauseAt(Date.now() + 5_000);
  await colleague.getByLabel("Target version of checkout-api").selectOption("v2.29");
  await expect
    .poll(async () => {
      await page.clock.runFor(100);
      return dialog(page).innerText();
    })
    .toContain("from v2.30 to v2.29");
  await expect(button(page, "Approve")).toBeDisabled();
  await page.clock.resume();
  await expect(button(page, "Approve")).toBeEnabled();
});

test("after a reload the outcome stays, and only a request that came later opens the dialog", async ({
  demo,
  page,
}) => {
  for (const request of [ROLLBACK, FRONTEND]) await demo.call("propose_rollback", request);
  await open(page, demo.url + INCIDENT);
  await button(page, "Approve").click();
  const recovery = page.getByRole("region", { name: "Recovery" });
  await expect(recovery).toContainText("RECOVERED");
  await open(page, demo.url + INCIDENT);
  await expect(recovery).toContainText("RECOVERED");
  await expect(button(page, "Approve")).toHaveCount(0);

  await demo.call("propose_rollback", { ...FRONTEND, service: "payment-service", to_version: "v1.19" });
  await open(page, demo.url + INCIDENT);
  await expect(dialog(page)).toContainText("Roll back payment-service");
  await button(page, "Close").click();
  await expect(review(page, "payment-service")).toBeFocused();
});

test("a reply that is being typed when its request is decided is handed back", async ({ demo, page, newBrowser }) => {
  await demo.call("propose_rollback", ROLLBACK);
  const colleague = await newBrowser();
  for (const each of [page, colleague]) await open(each, `${demo.url}/approvals`);
  const reply = page.getByLabel("Reply to the proposer");
  await reply.pressSequentially("Wait for me");
  const rejected = reject(colleague);
  while (await reply.isVisible()) await page.keyboard.type("gi");
  await page.keyboard.type("gi");
  await rejected;
  await expect(page.getByRole("alert")).toContainText(/your reply was not sent.*Wait for me/);
  await expect(page).toHaveURL(`${demo.url}/approvals`);
});

test("on a phone a rejection names its request, which then stays in sight", async ({ demo, page }) => {
  await page.setViewportSize({ width: 390, height: 844 });
  const payment = { ...FRONTEND, service: "payment-service", to_version: "v1.19" };
  for (const request of [ROLLBACK, FRONTEND, payment]) await demo.call("propose_rollback", request);
  await open(page, `${demo.url}/approvals`);
  const card = page.getByRole("article", { name: "Roll back frontend" });
  await card.getByLabel("Reply to the proposer").fill("Not this one.");
  await card.getByRole("button", { name: "Reject", exact: true }).click();
  await expect(page.getByRole("alertdialog")).toContainText("roll back frontend from v8.7 to v8.6?");
  await button(page, "Reject for everyone").click();
  await expect(card.getByText(/Decided by .*Not this one/)).toBeInViewport();
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("in the queue a decided request keeps its place, with its outcome", async ({ demo, page }) => {
  await demo.call("propose_rollback", ROLLBACK);
  await demo.call("propose_rollback", FRONTEND);
  await open(page, `${demo.url}/approvals`);
  const [first, second] = [page.getByRole("article").first(), page.getByRole("article").last()];
  await second.getByLabel("Reply to the proposer").fill("Half a reply");
  await first.getByRole("button", { name: "Approve", exact: true }).dblclick();
  await expect(first.getByRole("region", { name: "Recovery" })).toContainText("RECOVERED");
  await expect(second).toHaveAccessibleName("Roll back frontend");
  await expect(second.getByLabel("Reply to the proposer")).toHaveValue("Half a reply");
  await expect(page.getByRole("heading", { name: "1 request waiting" })).toBeVisible();

  await reject(page, second);
  await expect(page.getByRole("main").getByRole("link", { name: /^Roll back/ })).toHaveText([
    /frontend from v8\.7 to v8\.6.*rejected/,
    /checkout-api from v2\.31 to v2\.30.*RECOVERED/,
  ]);
});
