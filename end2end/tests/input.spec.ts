// Nothing that a person typed, ticked or chose is lost, and nothing happens on a slip of the hand.

import type { Page } from "@playwright/test";
import {
  activity,
  button,
  expect,
  forgiveFailedRequests,
  INCIDENT,
  open,
  ROLLBACK,
  selectedTab,
  plainTest as test,
} from "./fixtures.ts";

async function reload(page: Page): Promise<void> {
  await page.reload();
  await page.locator("body[data-hydrated]").waitFor();
}

test("text in any form outlives a live update, Back and a reload, with its focus", async ({ demo, page }) => {
  test.slow();
  await demo.call("propose_rollback", ROLLBACK);
  const fields: [path: string, label: string, opener?: string][] = [
    [INCIDENT, "Note or question"],
    [INCIDENT, "Your hypothesis", "Add a hypothesis"],
    [INCIDENT, "Reply to the proposer"],
    [`${INCIDENT}?tab=logs`, "Search the logs"],
    [`${INCIDENT}?tab=deployments`, "Reason for the rollback"],
    [`${INCIDENT}?action=ops.drain_zone`, "Reason"],
    [`${INCIDENT}/report?add=summary`, "Text"],
    [`${INCIDENT}/report?pane=data`, "SQL"],
    ["/incidents", "Title"],
    ["/settings", "Token name"],
  ];
  for (const [path, label, opener] of fields) {
    await open(page, demo.url + path);
    if (opener) await page.getByText(opener, { exact: true }).click();
    const field = page.getByLabel(label, { exact: true });
    const text = `Half of ${label} </textarea>`;
    await field.fill(text);
    await demo.call("add_incident_note", { text: `Meanwhile, ${label}` });
    await expect(activity(page)).toContainText(`Meanwhile, ${label}`);
    await expect(field, label).toBeFocused();
    await expect(field, label).toHaveValue(text);

    await page.getByRole("link", { name: "Audit", exact: true }).click();
    await expect(page).toHaveTitle(/^Audit/);
    await page.goBack();
    await expect(field, `${label}, after Back`).toHaveValue(text);
    await reload(page);
    await expect(field, `${label}, after a reload`).toHaveValue(text);
  }
});

test("a draft ends when it is sent or discarded", async ({ demo, page }) => {
  await open(page, `${demo.url}${INCIDENT}/report?add=summary`);
  await page.getByLabel("Text", { exact: true }).fill("Not this");
  await page.getByRole("link", { name: "Discard" }).click();
  await page.getByLabel("Note or question").fill("Sent");
  await button(page, "Add note").click();
  await expect(page.getByLabel("Note or question")).toHaveValue("");
  await open(page, `${demo.url}${INCIDENT}/report?add=summary`);
  await expect(page.getByLabel("Text", { exact: true })).toHaveValue("");
  await expect(page.getByLabel("Note or question")).toHaveValue("");
});

test("a form that is answered after its page has gone ends its draft, or shows its error", async ({
  demo,
  page,
  consoleErrors,
}) => {
  const sendAndLeave = async (title: string) => {
    await open(page, `${demo.url}${INCIDENT}/report?add=summary`);
    const { promise: left, resolve } = Promise.withResolvers<void>();
    await page.route("**/ui/report/**", (route) => left.then(() => route.continue()), { times: 1 });
    await page.getByLabel("Text", { exact: true }).fill(title);
    await button(page, "Save").click();
    await page.getByRole("link", { name: "Audit", exact: true }).click();
    await expect(page).toHaveTitle(/^Audit/);
    resolve();
  };
  await sendAndLeave("Sent in passing");
  await expect.poll(() => page.evaluate(() => JSON.stringify(sessionStorage))).not.toContain("in passing");
  await open(page, `${demo.url}${INCIDENT}/report`);
  await expect(page.getByRole("article", { name: "Report" })).toContainText("Sent in passing");
  await sendAndLeave("   ");
  await expect(page.locator(".toast")).toBeVisible();
  forgiveFailedRequests(consoleErrors);
});

test("a note that has been begun stays with its incident", async ({ demo, page, newBrowser }) => {
  await open(page, `${demo.url}/services`);
  const composer = page.locator(".composer");
  const target = await composer.getByText(/^On /).innerText();
  await page.getByLabel("Note or question").fill("About the first");
  const colleague = await newBrowser();
  await open(colleague, demo.url + INCIDENT);
  await button(colleague, "Resolve").click();
  await expect(button(colleague, "Reopen")).toBeVisible();
  await expect(button(page, "Investigate")).toBeHidden();
  await expect(composer).toContainText(target);
  const declarer = await newBrowser();
  await open(declarer, `${demo.url}/incidents?service=frontend`);
  await declarer.getByLabel("Title").fill("Pages are slow");
  await button(declarer, "Declare").click();
  await expect(button(page, "Investigate")).toBeVisible();
  await expect(composer).toContainText(target);
  await button(page, "Add note").click();
  await expect(activity(colleague)).toContainText("About the first");
  await expect(composer).toContainText("On Pages are slow");
});

test("each incident has its own note, and a search outlasts a switch to patterns", async ({ demo, page }) => {
  await open(page, `${demo.url}${INCIDENT}?tab=logs`);
  const note = page.getByLabel("Note or question");
  await note.fill("About checkout");
  await page.getByLabel("Search the logs").fill("Timeout");
  await page.getByRole("link", { name: "Patterns" }).click();
  await expect(page.getByRole("heading", { name: /newest first/ })).toHaveCount(0);
  await expect(page.getByLabel("Search the logs")).toHaveValue("Timeout");

  await page.getByRole("navigation", { name: "Main" }).getByRole("link", { name: "Incidents" }).click();
  await page.getByRole("link", { name: /Slow profile reads/ }).click();
  await expect(page.locator(".composer")).toContainText("On Slow profile reads");
  await expect(note).toHaveValue("");
  await page.goBack();
  await expect(note).toHaveValue("About checkout");
});

test("an unticked review row stays unticked after Back, and is not applied", async ({ demo, page }) => {
  await open(page, `${demo.url}${INCIDENT}/report`);
  const edits = ["Kept", "Dropped"].map((word) => ({ reason: word, section: "summary", text: `${word} sentence.` }));
  await demo.call("propose_report_edits", { edits });
  await page.getByLabel("Keep: Dropped").uncheck();
  await page.getByRole("link", { name: "Workspace" }).click();
  await expect(selectedTab(page)).toHaveText("Overview");
  await page.goBack();
  await expect(page.getByLabel("Keep: Dropped")).not.toBeChecked();
  await button(page, "Approve the kept rows").click();
  const report = page.getByRole("article", { name: "Report" });
  await expect(report).toContainText("Kept sentence.");
  await expect(report).not.toContainText("Dropped sentence.");
});

test("a chosen window and baseline last through tabs, searches and links", async ({ demo, page }) => {
  const chosen =
    "from=2026-03-12T14:00:00Z&to=2026-03-12T14:20:00Z&baseline_from=2026-03-12T13:00:00Z&baseline_to=2026-03-12T13:20:00Z";
  await open(page, `${demo.url}${INCIDENT}?tab=metrics&${chosen}`);
  const steps = [
    page.getByRole("tab", { name: "Logs" }),
    button(page, "Search"),
    page.getByRole("tab", { name: "Traces" }),
    page.locator("a.trace").first(),
    page.getByRole("link", { name: "Its logs" }),
    page.locator(".figures").getByRole("link").first(),
  ];
  for (const step of steps) {
    await step.click();
    await expect(page).toHaveURL(new RegExp(`${chosen}$`));
  }
  await expect(page.locator(".legend")).toContainText("Baseline 13:00–13:20 UTC");
});

test("Follow stays unticked", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  const follow = page.getByRole("checkbox", { name: "Follow" });
  await follow.uncheck();
  await demo.call("add_incident_note", { text: "An update" });
  await expect(activity(page)).toContainText("An update");
  await page.getByRole("link", { name: "Services" }).click();
  await expect(follow).not.toBeChecked();
  await reload(page);
  await expect(follow).not.toBeChecked();
});

test("the address stays that of the page after Back, Forward and a link", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  for (const name of ["Metrics", "Logs"]) {
    await page.getByRole("tab", { name }).click();
    await expect(selectedTab(page)).toHaveText(name);
  }
  await page.goBack();
  await expect(selectedTab(page)).toHaveText("Metrics");
  await page.goForward();
  await expect(selectedTab(page)).toHaveText("Logs");
  await page.getByRole("tab", { name: "Metrics" }).click();
  await expect(page).toHaveURL(/tab=metrics$/);
});

test("a slow double click does not undo its first half", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  const sent: string[] = [];
  page.on("request", (request) => /\/ui\/incidents\//.test(request.url()) && sent.push(request.url()));
  for (const [first, then] of [
    ["Investigate", "Stop"],
    ["Resolve", "Reopen"],
  ]) {
    await button(page, first).hover();
    await page.mouse.down();
    await page.mouse.up();
    await expect(button(page, then)).toBeEnabled();
    await button(page, then).hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await demo.call("add_incident_note", { text: `After ${first}`, incident_id: INCIDENT.split("/")[2] });
    await expect(activity(page)).toContainText(`After ${first}`);
    if (first === "Investigate") {
      expect(sent).toHaveLength(1);
      await button(page, "Stop").click();
    }
  }
  expect(sent.map((url) => url.split("/").at(-1))).toEqual(["investigator", "investigator", "resolve"]);
});

test("the demo is erased only after a confirmation", async ({ demo, page }) => {
  await demo.call("add_incident_note", { text: "An hour's work" });
  await open(page, `${demo.url}/services`);
  await button(page, "Scenarios").click();
  await page.getByLabel("Scenario", { exact: true }).press("ArrowDown");
  await button(page, "Go back").click();

  await page.keyboard.press("Control+k");
  await page.getByRole("combobox", { name: "Command" }).fill("res");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alertdialog")).toContainText("This erases");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alertdialog")).toHaveCount(0);
  await reload(page);
  await expect(activity(page)).toContainText("An hour's work");
});
