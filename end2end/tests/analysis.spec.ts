// The brief and its evidence, as a person meets them.

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { Locator, Page } from "@playwright/test";
import {
  activity,
  button,
  expect,
  INCIDENT,
  open,
  playScenario,
  ROLLBACK,
  selectedTab,
  plainTest as test,
} from "./fixtures.ts";

const region = (page: Page, name: string): Locator => page.getByRole("region", { name, exact: true });

test("the brief leads the Overview, and its evidence opens a trace beside a healthy one", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  const brief = region(page, "Brief");
  await expect(page.getByRole("tabpanel").locator("> *").first()).toHaveAttribute("aria-label", "Brief");
  await expect(brief).toContainText(
    /Deployment v2\.31 at .*database queries are slow.*Roll back checkout-api to v2\.30/,
  );
  await expect(brief.locator(".symptoms")).toContainText(/13:45Database latency.*p95 latency.*Error rate.*18\.4%/);

  await brief.getByRole("link", { name: /sampled db\.query database calls/ }).click();
  await expect(selectedTab(page)).toHaveText("Traces");
  const comparison = region(page, "Comparison");
  const query = comparison.getByRole("link", { name: /db\.query/ });
  await expect(query).toContainText(/\d s[\d.]+ ms$/);
  await comparison.getByRole("link", { name: "Close the comparison" }).click();
  await expect(comparison).toBeHidden();

  await page.locator(".row.trace.error").first().click();
  await expect(region(page, "Trace")).toContainText("3.82 s");
  await page.getByRole("link", { name: "Compare with a healthy one" }).click();
  await expect(query).toContainText("failed3.48 s");
  await expect(comparison.getByRole("link", { name: /POST \/charges/ })).toContainText("missing");
});

test("the map tells the cause from those that inherit it, and leads to each service", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  const map = region(page, "Service map");
  await expect(map.getByRole("link", { name: "checkout-api: Source" })).toBeVisible();
  await expect(map.getByRole("link", { name: "frontend: Affected" })).toBeVisible();
  await expect(map.getByRole("list")).toContainText("frontend to checkout-api");
  await expect(map.getByRole("list")).not.toContainText("payment-service");
  await map.getByRole("link", { name: "payment-service: No change" }).click();
  await expect(page).toHaveURL(/tab=metrics&service=payment-service/);

  // Drawn again by the browser this time, where the first was the server's.
  await page.getByRole("tab", { name: "Overview" }).click();
  await map.getByRole("link", { name: "frontend: Affected" }).click();
  await expect(page).toHaveURL(/service=frontend/);
});

test("the picker plays another scenario, and a drag over its chart finds the bad zone", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  await playScenario(page, "bad-zone");
  await expect(region(page, "Brief")).toContainText("A fault in zone eu-west-1b");
  await expect(page.locator(".reason").first()).toContainText(/^Unlikely.*v1\.8/);

  await open(page, `${page.url()}?tab=metrics`);
  const plot = await page.locator(".plot").first().boundingBox();
  if (!plot) throw new Error("the chart is not drawn");
  await page.mouse.move(plot.x + plot.width * 0.8, plot.y + 40);
  await page.mouse.down();
  await page.mouse.move(plot.x + plot.width * 0.98, plot.y + 40, { steps: 4 });
  await page.mouse.up();
  const first = region(page, "Outliers").getByRole("link").first();
  await expect(first).toContainText(/^eu-west-1bcloud\.availability_zone\d+ of \d+/);
  await expect(first).toBeInViewport();
  await first.click();
  await expect(region(page, "Trace")).toContainText("Connection to the database timed out");
});

test("a rollout whose pods never start is named in the brief, which leads to those pods", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  await playScenario(page, "failed-rollout");
  const brief = region(page, "Brief");
  await expect(brief).toContainText("Roll back payment-service to v1.7");
  await brief
    .getByRole("link", { name: /new pods cannot pull image \S+:v1\.8, since the rollout at 14:08/ })
    .first()
    .click();
  await expect(page).toHaveURL(/\/infrastructure\?service=payment-service/);
  await expect(page.getByRole("group", { name: "Pods" })).toContainText("ImagePullBackOff");
  await expect(page.getByRole("group", { name: "Kubernetes events" })).toContainText("Failed to pull image");
});

test("logs group into patterns, each of which opens its lines", async ({ demo, page }) => {
  await open(page, `${demo.url}${INCIDENT}?tab=logs`);
  await page.getByRole("link", { name: "Patterns" }).click();
  const pattern = page.getByRole("link", { name: /waiting for a database connection/ });
  await expect(pattern).toContainText(/^newerrorTimeout after <\*> ms/);
  await pattern.click();
  await expect(page.locator(".log .message").first()).toContainText("Timeout after 2000 ms waiting");
});

test("a person's hypothesis is judged, challenged, and flips when the data does", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  const card = region(page, "Hypotheses");
  await card.getByText("Add a hypothesis").click();
  await card.getByLabel("Your hypothesis").fill("Checkouts are failing");
  await card.getByLabel("Bound", { exact: true }).fill("5");
  await button(page, "Test it").click();
  const hypothesis = card.getByRole("listitem");
  await expect(hypothesis).toContainText(/^Supported.*is 18\.4% over the last 5 min, above 5%/);

  await hypothesis.getByText("Challenge", { exact: true }).click();
  await hypothesis.getByLabel("Your challenge").fill("<b>Only</b> for some");
  await button(page, "Add the challenge").click();
  await expect(hypothesis).toContainText("Guest challenges: <b>Only</b> for some");

  await expect(page.getByRole("link", { name: "Logs of frontend: nobody has looked" })).toBeVisible();
  await demo.call("search_logs", { service: "frontend" });
  await expect(page.getByRole("link", { name: "Logs of frontend: API agent" })).toBeVisible();

  await demo.call("propose_rollback", ROLLBACK);
  await button(page, "Approve").click();
  await expect(hypothesis).toContainText(/^Refuted/);
  await expect(page.locator(".timeline").first()).toContainText("Refuted Was supported: Checkouts are failing");
});

test("a model's words stream into the panel under its name, and Stop ends them", async ({ demo, page }) => {
  const model = createServer((_, reply) => {
    reply.writeHead(200, { "content-type": "text/event-stream" });
    reply.write(`data: ${JSON.stringify({ choices: [{ delta: { content: "Let me <i>think</i>" } }] })}\n\n`);
  }).listen(0, "127.0.0.1");
  await once(model, "listening");
  try {
    const url = `http://127.0.0.1:${(model.address() as AddressInfo).port}/v1`;
    writeFileSync(join(demo.folder, "sitrep.toml"), `[model]\nurl = "${url}"\nname = "scripted"\nkey = "kept-here"`);
    await demo.stop();
    await demo.start(["demo", "--config", "sitrep.toml"], /synthetic/);
    await open(page, demo.url + INCIDENT);
    await expect(page.getByRole("complementary")).toContainText("Language model: scripted");
    expect(await page.content()).not.toContain("kept-here");

    await button(page, "Investigate").click();
    await expect(activity(page)).toContainText(/Model scripted.*Let me <i>think<\/i>/);
    await button(page, "Stop").click();
    await expect(activity(page)).toContainText("Stopped the investigator.");
    await expect(activity(page)).not.toContainText("Let me");
  } finally {
    model.closeAllConnections();
    model.close();
  }
});
