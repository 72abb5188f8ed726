// The report: change sets, editing together, data, and the ways out.

import { readFileSync } from "node:fs";
import { join as path } from "node:path";
import type { Locator, Page } from "@playwright/test";
import {
  button,
  call,
  connected,
  expect,
  figures,
  forgiveFailedRequests,
  INCIDENT,
  open,
  ROLLBACK,
  Sitrep,
  test,
} from "./fixtures.ts";
import { codeOf, join, post } from "./people.ts";

const REPORT = `${INCIDENT}/report`;
const report = (page: Page): Locator => page.getByRole("article", { name: "Report" });
const proposed = (page: Page): Locator => page.getByRole("region", { name: "Proposed edits" });
const editor = (page: Page): Locator => page.getByLabel("Text", { exact: true });
const editSummary = (page: Page): Promise<void> => page.getByLabel("Edit this block of Summary").click();

test("an agent proposes three edits, a second person keeps two, and one keystroke undoes both", async ({
  demo,
  page,
  newBrowser,
}) => {
  await connected(page, demo.url + INCIDENT);
  await page.getByRole("link", { name: "Report", exact: true }).click();
  await expect.poll(async () => (await page.webmcp.tools()).length).toBe(15);
  await expect(report(page)).toContainText("checkout-api was degraded");
  const draft = await report(page).textContent();

  const { version } = await call(page, "get_report");
  const lost = await call(page, "query_data", {
    sql: "SELECT plan, sum(amount_eur) AS lost FROM orders WHERE status = 'failed' GROUP BY 1",
  });
  await expect(page.getByRole("region", { name: "Result" })).toContainText("enterprise");
  const edits = [
    { block_id: 1, text: `Checkouts failed after v2.31 (${lost.evidence_id}).`, reason: "Shorter" },
    { section: "cause", text: "It was DNS.", reason: "A hunch" },
    { section: "impact", pin: lost.evidence_id, as_chart: true, reason: "Revenue" },
  ];
  const { change_set_id, status } = await call(page, "propose_report_edits", { version, edits });
  await expect(proposed(page)).toContainText("3 edits proposed");
  expect([status, await report(page).textContent()]).toEqual(["pending", draft]);

  const second = await newBrowser();
  await join(second, demo.run("invite", "--role", "responder"), "Second", "Join without one");
  await expect(proposed(second).locator("label")).toHaveText([
    /Change in Summary.*Shorter/,
    /Add to Cause.*A hunch/,
    /Add to Impact.*Revenue/,
  ]);
  await expect(proposed(second)).toContainText(/Takes out 2 links to evidence.*Before.*was degraded.*After/s);
  await expect(proposed(second).locator("ins").first()).toContainText("Checkouts failed after v2.31");
  await second.getByLabel("Keep: A hunch").uncheck();
  await second.getByLabel("Reply to the proposer").fill("No sign of DNS.");
  await button(second, "Approve the kept rows").click();
  for (const each of [page, second]) {
    await expect(report(each).locator(".signed")).toHaveText(Array(2).fill(/Browser agent.*reviewed by Second/));
    await expect(report(each)).not.toContainText("DNS");
  }
  expect(await call(page, "get_report", { change_set_id })).toMatchObject({
    status: "approved",
    rows: ["applied", "dropped", "applied"],
    note: "No sign of DNS.",
  });

  await expect(second.getByRole("button", { name: "Undo Made 2 of 3 edits to the report" })).toBeVisible();
  await second.keyboard.press("ControlOrMeta+z");
  for (const each of [page, second]) await expect.poll(() => report(each).textContent()).toBe(draft);
  await page.getByRole("link", { name: "History" }).click();
  await expect(page.getByRole("list", { name: "History" }).getByRole("listitem")).toHaveText([
    /Undid version 2/,
    /Made 2 of 3 edits.*undone/,
    /Drafted/,
  ]);
  await page.getByRole("link", { name: "Version 2" }).click();
  await expect(report(page)).toContainText("Checkouts failed after v2.31");
});

test("two edits of one block are a conflict that loses neither, and a row on it is flagged", async ({
  demo,
  page,
  newBrowser,
  consoleErrors,
}) => {
  const other = await newBrowser();
  for (const each of [page, other]) await connected(each, demo.url + REPORT);
  const edits = [
    { block_id: 1, text: "The agent's.", reason: "Mine" },
    { section: "action_items", text: "Index carts", owner: "Data", reason: "Slow" },
  ];
  await demo.call("propose_report_edits", { edits });
  for (const each of [page, other]) await editSummary(each);
  await editor(page).fill("Mine, <img src=x onerror=alert(1)> **slowly** typed.");
  await editor(other).fill("Theirs.");
  await button(other, "Save").click();

  await expect(report(page)).toContainText(/Theirs\..*Guest 2 changed this block/s);
  await page.getByRole("heading", { name: "Impact" }).click();
  await call(page, "search_logs");
  await button(page, "Save").click();
  await expect(page.locator("#editor").getByRole("alert")).toContainText("Yours was not saved");
  await expect(editor(page)).toHaveValue(/slowly/);
  await button(page, "Save mine over theirs").click();
  await expect(report(other).locator(".markdown").first()).toHaveText(
    "Mine, <img src=x onerror=alert(1)> slowly typed. no evidence",
  );

  await expect(page.getByLabel("Keep: Mine")).toBeDisabled();
  await button(page, "Approve the kept rows").click();
  await expect(report(other)).toContainText(/slowly.*To do\s*Data\s*Index carts/s);
  await page.getByLabel("Edit this block of Action items").click();
  await page.getByLabel("Owner").fill("");
  await button(page, "Save").click();
  await expect(report(other)).toContainText("no owner");
  await page.getByLabel("Edit this block of Action items").click();
  await button(page, "Remove the block").click();
  await expect(report(other)).not.toContainText("Index carts");
  forgiveFailedRequests(consoleErrors);
});

test("what is typed outlasts a look at the data, until it is saved or discarded", async ({ demo, page }) => {
  await open(page, demo.url + REPORT);
  await editSummary(page);
  await editor(page).fill("Half a thought");
  await page.getByRole("link", { name: "Data", exact: true }).click();
  await expect(page.getByLabel("SQL")).toBeVisible();
  await page.goBack();
  await expect(editor(page)).toHaveValue("Half a thought");
  await page.getByRole("link", { name: "Discard" }).click();
  await editSummary(page);
  await expect(editor(page)).toHaveValue(/was degraded\]\(#[0-9a-f]{5}\) for/);
  await page.getByRole("link", { name: "Discard" }).click();

  await page.getByLabel("Add to Cause").click();
  await editor(page).fill("A whole thought");
  await button(page, "Save").click();
  await page.getByLabel("Add to Cause").click();
  await expect(editor(page)).toHaveValue("");
});

test("rows over time are charted whole, and a failed query is not taken for answered", async ({
  demo,
  page,
  consoleErrors,
}) => {
  await open(page, `${demo.url + REPORT}?pane=data`);
  const result = page.getByRole("region", { name: "Result" });
  await page.getByLabel("SQL").fill("SELECT time, round(error_rate) FROM metrics WHERE service = 'checkout-api'");
  await button(page, "Run").click();
  await expect(result).toContainText("14:30");
  await expect(result.getByText("the last query that worked")).toBeHidden();
  await page.getByLabel("SQL").fill("SELECT nothing_like_it FROM metrics");
  await button(page, "Run").click();
  await expect(result.getByText("the last query that worked")).toBeVisible();
  await page.getByLabel("Title").fill("Failed checkouts");
  await button(page, "Add as a chart").click();
  await expect(report(page).getByRole("img", { name: /^Failed checkouts. At its highest: 1[89]$/ })).toBeVisible();
  forgiveFailedRequests(consoleErrors);
});

test("a person attaches a spreadsheet's CSV, asks in SQL, and keeps the answer with its query", async ({
  demo,
  page,
  consoleErrors,
}) => {
  await open(page, `${demo.url + REPORT}?pane=data`);
  await button(page, "Run").click();
  await expect(page.getByRole("region", { name: "Result" })).toContainText("lost_eur");
  const rows = [1, 2, 3, 4, 5, 6, 7, 8].map((n) => `M\xfcller ${n};01/01/2025;${n === 8 ? "tbd" : "1,00"}\r\n`);
  const text = `Accounts;;\r\n\r\nCustomer;Signed;Value\r\ncustomer-01;03/02/2025;1.200,50\r\n${rows.join("")};;1.207,50\r\n`;
  const buffer = Buffer.from(text, "latin1");
  await page.getByLabel("Excel or CSV file").setInputFiles({ name: "Accounts.csv", mimeType: "text/csv", buffer });
  await button(page, "Preview").click();
  const preview = page.getByRole("region", { name: "Preview of accounts" });
  await expect(preview.getByRole("alert")).toHaveText([/not text in UTF-8/, /the day or the month first/]);
  await expect(button(page, "Attach")).toBeDisabled();
  await preview.getByLabel("Encoding", { exact: true }).selectOption("windows-1252");
  await expect(preview).toContainText("Müller 1");
  await preview.getByLabel("Dates", { exact: true }).selectOption("day_first");
  await expect(preview.getByRole("alert")).toHaveCount(0);
  await expect(preview).toContainText('value is text, as line 12 has "tbd"');
  await preview.getByLabel("Type of value").focus();
  await preview.getByLabel("Type of value").selectOption("number");
  await expect(preview).toContainText("Left 1 cell of value empty");
  await expect(preview.getByLabel("Type of value")).toBeFocused();
  await preview.getByLabel("Line 13").selectOption({ label: "Keep it" });
  await expect(preview.locator("tbody tr").last()).toHaveText("1207.5");
  await preview.getByLabel("Line 13").selectOption({ label: "Skip it" });
  await expect(preview.locator("tbody tr")).toHaveText([
    "customer-012025-02-031200.5",
    ...Array(4).fill(/Müller/),
    "1 more row",
    ...Array(2).fill(/Müller/),
    "Müller 82025-01-01",
  ]);
  await button(page, "Attach").click();
  await expect(preview).toBeHidden();

  const sql = "SELECT DISTINCT customer, value FROM accounts JOIN orders USING (customer)";
  await page.getByLabel("SQL").fill(sql);
  await button(page, "Run").click();
  await expect(page.getByRole("region", { name: "Result" })).toContainText("1200.5");
  await button(page, "Add as a table").click();
  await expect(report(page).getByRole("figure").filter({ hasText: "1,200.50" })).toContainText(sql);

  const wide = await demo.call("query_data", { sql: "SELECT * FROM orders JOIN requests USING (trace_id) LIMIT 3" });
  await post(page, `/api${REPORT}/blocks`, { pin: wide.evidence_id });
  await page.goto(demo.url + REPORT);
  await page.setViewportSize({ width: 720, height: 1000 });
  await page.emulateMedia({ media: "print" });
  const last = await report(page).getByRole("columnheader", { name: "Attributes" }).boundingBox();
  expect(last && last.x + last.width).toBeLessThanOrEqual(720);
  await expect(page.getByText("All of its data is synthetic.")).toBeVisible();
  await expect(page.getByRole("heading", { name: "Action items" })).toBeHidden();
  await expect(page.getByRole("complementary")).toBeHidden();
  expect((await page.pdf()).toString("latin1").match(/\/Type\s*\/Page\b/g)?.length).toBeGreaterThan(1);
  forgiveFailedRequests(consoleErrors);
});

test("the draft follows a rollback, an edit is flagged, and the web page stands alone", async ({ demo, page }) => {
  await open(page, demo.url + REPORT);
  await editSummary(page);
  await editor(page).fill((await editor(page).inputValue()).replace("likely", "probable"));
  await button(page, "Save").click();
  const summary = report(page).locator(".block").first();
  await expect(summary).toContainText("probable");
  await expect(summary.locator(".markdown").getByRole("link")).toHaveCount(2);
  const figures = report(page).locator("figcaption");
  await page.getByLabel("Move this block of Impact up").last().click();
  await expect(figures).toHaveText([/p95 latency/, /Error rate/]);

  const { approval_id } = await demo.call("propose_rollback", ROLLBACK);
  await post(page, `/api/approvals/${approval_id}/approve`);
  await expect(report(page)).toContainText("approved by Guest. Recovery followed.", { timeout: 30_000 });
  await expect(summary).toContainText("This may be out of date. Written before the recovery.");
  await page.locator(".export summary").click();
  await expect(page.locator(".export")).toContainText("1 block may be out of date");
  await page.locator(".export summary").click();
  await button(page, "Update it").click();
  await button(page, "Approve the kept rows").click();
  await expect(summary).toContainText("It recovered after the rollback of checkout-api");
  await expect(report(page)).not.toContainText("out of date");

  const file = path(demo.folder, "it.html");
  demo.run("export", INCIDENT.split("/")[2], "--format", "html", "--out", file);
  const requests: string[] = [];
  await page.goto("about:blank");
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(`file://${file}`);
  await expect(page.getByRole("img", { name: /^Error rate of checkout-api. At its highest: 18/ })).toBeVisible();
  await expect(page.getByText("All of its data is synthetic.")).toBeVisible();
  await expect(page.getByRole("link", { name: "Mitigation" })).toHaveJSProperty("origin", demo.url);
  expect(requests.filter((url) => !/^(file|data):/.test(url))).toEqual([]);
});

test("an incident leaves as a postmortem, and as a file that a colleague's agent reads", async ({
  demo,
  page,
  consoleErrors,
}) => {
  const { approval_id } = await demo.call("propose_rollback", ROLLBACK);
  await open(page, demo.url + REPORT);
  const download = async (name: RegExp): Promise<string> => {
    await page.locator(".export summary").click();
    const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name }).click()]);
    return file.path();
  };
  const id = INCIDENT.split("/")[2];
  demo.run("export", id, "--format", "markdown", "--out", "it.md");
  expect(readFileSync(await download(/Postmortem/), "utf8")).toBe(readFileSync(path(demo.folder, "it.md"), "utf8"));
  const byButton = await download(/Incident file/);
  await page.goto("about:blank");
  await demo.stop();
  demo.run("export", id, "--format", "bundle", "--out", "it.sitrep");

  for (const file of [byButton, path(demo.folder, "it.sitrep")]) {
    const colleague = new Sitrep();
    try {
      await colleague.start(["open", file], /read-only/);
      await connected(page, colleague.url + INCIDENT);
      await expect(figures(page)).toContainText("18.4%");
      await expect(page.getByText(/Incident file, as of 12 Mar 14:32/)).toBeVisible();
      expect(
        (await call(page, "compare_periods", { service: "checkout-api", metric: "error_rate" })).baseline,
      ).toBeCloseTo(0.8, 1);
      expect((await call(page, "query_data", { sql: "SELECT count(*) FROM orders" })).rows[0][0]).toBeGreaterThan(200);
      expect(codeOf(await post(page, `/api/approvals/${approval_id}/approve`))).toBe("FORBIDDEN");
      expect(codeOf(await colleague.call("add_incident_note", { text: "Hello" }))).toBe("FORBIDDEN");
      await page.goto("about:blank");
    } finally {
      await colleague.remove();
    }
  }
  forgiveFailedRequests(consoleErrors);
});
