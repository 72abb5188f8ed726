// Several people and agents on one incident.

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
  ROLLBACK,
  reject,
  selectedTab,
  startDemo,
  test,
} from "./fixtures.ts";
import { authenticator, join, signInWithNewPasskey } from "./people.ts";

const timeline = (page: Page): Locator => page.locator(".timeline").first();

async function change(page: Page, field: string, to: string): Promise<void> {
  await page.getByLabel(`Change the ${field}`).click();
  await button(page, to).click();
}

test("two people and two agents work one incident, and the second person approves", async ({
  demo,
  page,
  newBrowser,
}) => {
  await demo.reconfigure('[gate.services]\ncheckout-api = ["passkey", "second_person"]\n');
  await signInWithNewPasskey(page, demo, "First");
  await connected(page, demo.url + INCIDENT);
  const { evidence_id } = await call(page, "compare_periods", { service: "checkout-api", metric: "error_rate" });
  const proposal = await call(page, "propose_rollback", { ...ROLLBACK, evidence_ids: [evidence_id] });
  expect(proposal.status).toBe("pending");

  await page.getByRole("link", { name: "Settings" }).click();
  await page.getByLabel("Role to invite").selectOption("approver");
  await button(page, "Make an invite link").click();
  await expect(page.getByText("An invite to join as approver")).toBeVisible();
  const invite = await page.getByText(/\/invite\?token=/).innerText();
  expect((await fetch(invite)).status, "a chat's preview").toBe(200);
  await page.goBack();

  const second = await newBrowser();
  await authenticator(second);
  await join(second, invite, "Second", "Join with a passkey");
  expect(second.url()).toBe(proposal.link);
  const card = second.getByRole("article", { name: "Roll back checkout-api" });
  for (const text of [ROLLBACK.reason, "agent in the tab of First", '"to_version":"v2.30"', evidence_id, "SEV-1"]) {
    await expect(card).toContainText(text);
  }
  const left = await card.getByRole("timer").innerText();
  expect(left).toMatch(/^(5\d|60):\d\d left$/);
  await expect(card.getByRole("timer")).not.toHaveText(left);

  await connected(second);
  await call(second, "search_logs", { service: "checkout-api", level: "error" });
  await expect(activity(page)).toContainText("agent in the tab of Second");
  await expect(selectedTab(page), "an agent moves only its own tab").toHaveText("Deployments");
  await page.getByLabel(/Also here/).click();
  const here = page.getByRole("list", { name: "Who is here" }).getByRole("listitem");
  await expect(here).toHaveText([/Second.*Logs/, /agent in the tab of First/, /agent in the tab of Second.*Logs/]);
  await button(page, "Follow Second").click();
  await expect(selectedTab(page)).toHaveText("Logs");
  await second.getByRole("tab", { name: "Traces" }).click();
  await expect(selectedTab(page)).toHaveText("Traces");
  await page.getByRole("tab", { name: "Overview" }).click();
  await expect(page.getByText("Following Second")).toBeHidden();

  await button(second, "Approve").click();
  await expect(timeline(page)).toContainText(
    "Second · Approved rolling back checkout-api from v2.31 to v2.30, with a passkey",
  );
  await expect(page.getByRole("dialog")).toBeHidden();
  expect((await call(page, "rollback_deployment", { approval_id: proposal.approval_id })).status).toBe("executed");
});

test("two decisions at once give one outcome in both browsers", async ({ demo, page, newBrowser, consoleErrors }) => {
  const pages = [page, await newBrowser()];
  await demo.call("propose_rollback", ROLLBACK);
  // Each request is held until the other has been sent too.
  const held: (() => Promise<void>)[] = [];
  for (const each of pages) {
    await open(each, demo.url + INCIDENT);
    await each.route("**/ui/approvals/**", async (route) => {
      if (held.push(() => route.continue()) === 2) await Promise.all(held.map((release) => release()));
    });
  }
  await button(pages[0], "Approve").click();
  await reject(pages[1]);
  const decisions = (each: Page) => timeline(each).getByText(/Approved|Rejected/);
  for (const each of pages) await expect(decisions(each)).toHaveCount(1);
  const loser = (await decisions(page).innerText()).includes("Approved") ? pages[1] : pages[0];
  await expect(loser.getByRole("alert")).toContainText("is already");
  expect(await decisions(pages[1]).innerText()).toBe(await decisions(pages[0]).innerText());
  forgiveFailedRequests(consoleErrors);
});

test("tabs agree after a lost connection, sleep and a restart", async ({ demo, page, newBrowser, consoleErrors }) => {
  const other = await newBrowser();
  await page.clock.install();
  for (const each of [page, other]) await open(each, demo.url + INCIDENT);

  await page.context().setOffline(true);
  await change(other, "severity", "SEV-2");
  await expect(timeline(other)).toContainText("Changed the severity from SEV-1 to SEV-2");
  await page.context().setOffline(false);
  await expect(page.getByLabel("Change the severity")).toHaveText("SEV-2");

  // On waking, the connection that it had looks open, and says nothing ever again.
  await page.evaluate(() => {
    const Real = EventSource;
    Object.assign(window, {
      Real,
      EventSource: class extends EventTarget {
        close() {}
      },
    });
    dispatchEvent(new Event("online"));
    Object.assign(window, { EventSource: Real });
  });
  await change(other, "commander", "Guest 2");
  await expect(timeline(other)).toContainText("from nobody to Guest 2");
  await expect(page.getByLabel("Change the commander")).toHaveText("nobody");
  await page.clock.fastForward("10:00");
  await expect(page.getByLabel("Change the commander")).toHaveText("Guest 2");

  await demo.stop("SIGKILL");
  await expect(page.getByText("Offline, reconnecting")).toBeVisible();
  await startDemo(demo);
  await change(other, "status", "Identified");
  for (const each of [page, other]) await expect(each.getByLabel("Change the status")).toHaveText("Identified");
  await expect(timeline(page)).toHaveText((await timeline(other).textContent()) ?? "");
  forgiveFailedRequests(consoleErrors);
});

test("what comes late undoes nothing newer", async ({ demo, page, newBrowser, consoleErrors }) => {
  const other = await newBrowser();
  for (const each of [page, other]) await open(each, demo.url + INCIDENT);
  let release = () => {};
  const held = () =>
    new Promise<void>((resolve) => {
      release = resolve;
    });

  await page.route("**/ui/incidents/message", async (route) => {
    const late = held();
    const response = await route.fetch();
    await late;
    await route.fulfill({ response });
  });
  const note = page.getByLabel("Note or question");
  await note.fill("First thought");
  await button(page, "Add note").click();
  await expect(activity(page)).toContainText("First thought");
  await note.fill("Second thought");
  release();
  await expect(page.locator("form[aria-busy]")).toHaveCount(0);
  await expect(note).toHaveValue("Second thought");

  await page.route("**/edit", (route) => held().then(() => route.continue()));
  await change(page, "severity", "SEV-3");
  await change(other, "severity", "SEV-2");
  await expect(page.getByLabel("Change the severity")).toHaveText("SEV-2");
  release();
  await expect(page.getByRole("alert")).toContainText("Someone has just changed the severity to SEV-2");
  expect((await demo.call("get_incident")).severity).toBe("SEV-2");
  forgiveFailedRequests(consoleErrors);
});

test("a viewer's agent gets only the tools that read, until the role changes", async ({
  demo,
  page,
  consoleErrors,
}) => {
  await join(page, demo.run("invite", "--role", "viewer"), "Watcher", "Join without one");
  await connected(page);
  const tools = async () => (await page.webmcp.tools()).length;
  expect(await tools()).toBe(9);
  await demo.call("propose_rollback", ROLLBACK);
  for (const name of ["Approve", "Reject", "Investigate", "Resolve"]) await expect(button(page, name)).toBeDisabled();
  await expect(page.getByRole("dialog")).toContainText("You may not decide on requests");

  demo.run("people", "role", "Watcher", "approver");
  await expect(button(page, "Approve")).toBeEnabled();
  await connected(page);
  await expect.poll(tools, "the twelve, and the open plan's form").toBe(13);

  await page.getByRole("link", { name: "Audit" }).click();
  await page.getByLabel("Kind").selectOption("access");
  await expect(page.getByRole("row").nth(1)).toContainText("Changed the role of Watcher from viewer to approver");
  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "Export CSV" }).click();
  expect((await download).url()).toContain("format=csv&topic=access");

  demo.run("people", "remove", "Watcher");
  await expect(page.getByText("Offline, reconnecting")).toBeVisible();
  // A signed-out tab keeps reconnecting, and each refusal logs an error.
  await page.close();
  forgiveFailedRequests(consoleErrors);
});
