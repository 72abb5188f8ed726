// Pages on a phone, and in half of a laptop's screen.

import { button, expect, INCIDENT, open, ROLLBACK, plainTest as test } from "./fixtures.ts";

/** Runs in the page. Returns the names, versions and words that a line break has cut in two. */
function brokenWords(): string[] {
  const broken = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const text = walker.currentNode as Text;
    if (!text.parentElement?.checkVisibility() || text.parentElement.closest("pre, .copyable")) continue;
    // In a sentence a line may end at a hyphen. In a table's name column it may not.
    const pattern = text.parentElement.closest("tbody th") ? /[\w.-]+/g : /[\w.]+/g;
    for (const word of text.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      const lines = new Set([...range.getClientRects()].map((box) => Math.round(box.top)));
      if (lines.size > 1 && word[0].length <= 24) broken.push(word[0]);
    }
  }
  return broken;
}

/** Runs in the page. */
function overflow(): number {
  const scrollers = [document.documentElement, ...document.querySelectorAll("main")];
  return Math.max(...scrollers.map((scroller) => scroller.scrollWidth - scroller.clientWidth));
}

for (const width of [390, 900]) {
  test.describe(`at ${width} px`, () => {
    test.use({ viewport: { width, height: 844 }, hasTouch: width < 760 });

    test("no page scrolls sideways or breaks a word", async ({ demo, page }) => {
      test.slow();
      const { traces } = await demo.call("search_traces", { status: "error" });
      const { approval_id } = await demo.call("propose_rollback", ROLLBACK);
      const tabs = [
        "overview",
        "metrics",
        `traces&trace=${traces[0].trace_id}`,
        "logs",
        "logs&group=true",
        "deployments",
      ];
      const paths = [
        ...tabs.map((tab) => `${INCIDENT}?tab=${tab}`),
        ...["/", "/incidents", "/services", "/dependencies", "/explore", "/approvals", `/approvals/${approval_id}`],
        ...[
          `${INCIDENT}/report`,
          "/infrastructure",
          "/dashboards",
          "/alerts",
          "/alerts/rules/new",
          "/console",
          "/audit",
          "/settings",
        ],
      ];
      const found = [];
      for (const path of paths) {
        await open(page, demo.url + path);
        found.push(...(await page.evaluate(brokenWords)).map((word) => `${path} breaks ${word}`));
        if ((await page.evaluate(overflow)) > 0) found.push(`${path} scrolls sideways`);
      }
      expect(found).toEqual([]);
    });

    test("the bars are low, the presence menu is on screen, and patterns keep their tags", async ({
      demo,
      page,
      newBrowser,
    }) => {
      await open(await newBrowser(), demo.url + INCIDENT);
      await open(page, `${demo.url}${INCIDENT}?tab=logs&group=true`);
      await page.getByLabel(/Also here/).click();
      // When Playwright has to retry a click, it scrolls the target to an edge of the screen.
      await page.evaluate(() => scrollTo(0, 0));
      await expect(page.getByRole("list", { name: "Who is here" })).toBeInViewport({ ratio: 1 });
      await expect(button(page, "Capabilities")).toBeInViewport({ ratio: 1 });
      expect((await page.getByRole("main").boundingBox())?.y).toBeLessThan(844 / 8);
      await expect(page.locator(".pattern").getByText("new", { exact: true }).first()).toBeVisible();
    });
  });
}
