// What a chart or the map seems to say is so.

import { button, expect, INCIDENT, open, plainTest as test } from "./fixtures.ts";

/** Runs in the page. Returns the calls whose line passes through a node. */
function linesThroughNodes(svg: SVGSVGElement): string[] {
  const boxes = [...svg.querySelectorAll("rect")].map((rect) => rect.getBBox());
  const isInside = ({ x, y }: DOMPoint) =>
    boxes.some((box) => x > box.x + 1 && x < box.x + box.width - 1 && y > box.y + 1 && y < box.y + box.height - 1);
  const found = [];
  for (const line of svg.querySelectorAll("path")) {
    const points = Array.from({ length: line.getTotalLength() }, (_, length) => line.getPointAtLength(length));
    if (points.some(isInside)) found.push(line.ariaLabel ?? "");
  }
  return found;
}

test("no line of the map passes behind a node", async ({ demo, page }) => {
  await open(page, demo.url + INCIDENT);
  const drawing = page.getByRole("region", { name: "Service map" }).locator("svg");
  expect(await drawing.locator("path").count()).toBeGreaterThan(3);
  expect(await drawing.evaluate(linesThroughNodes)).toEqual([]);
});

test("All services charts each of them, the least healthy first", async ({ demo, page }) => {
  await open(page, `${demo.url}/explore?tab=metrics`);
  await expect(page.locator(".charted")).toHaveCount(5);
  await expect(page.locator(".charted").first()).toHaveText("checkout-api");
});

test("an incident on a caller marks the culprit's deployment on its chart and timeline", async ({ demo, page }) => {
  await open(page, `${demo.url}/incidents`);
  await page.getByLabel("Title").fill("The shop is slow");
  await page.getByLabel("Service", { exact: true }).selectOption("frontend");
  await button(page, "Declare").click();
  await expect(page.getByRole("region", { name: "Brief" })).toContainText("Deployment v2.31");
  await expect(page.locator(".timeline")).toContainText(/checkout-api.*v2\.31/);
  await expect(page.locator(".chart").first()).toContainText("v2.31");
  await page.getByRole("tab", { name: "Metrics" }).click();
  await expect(page.locator(".chart")).toHaveCount(4);
  await expect(page.locator(".chart").first()).toContainText("v2.31");
});
