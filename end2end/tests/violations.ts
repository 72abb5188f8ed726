import type { Page } from "@playwright/test";
import axe from "axe-core";

/** Lists what axe finds, in both themes. */
export async function violations(page: Page): Promise<string[]> {
  const found = [];
  await page.evaluate(axe.source);
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    const results: axe.AxeResults = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
    for (const { id, nodes } of results.violations) {
      const where = nodes
        .slice(0, 3)
        .map((node) => `${node.html.slice(0, 90)} (${node.any[0]?.message.slice(0, 130)})`);
      found.push(`${new URL(page.url()).pathname} ${colorScheme} ${id}: ${where.join(" | ")}`);
    }
  }
  return found;
}
