// OpenTelemetry's instrumentation of the OpenAI SDK reports calls whose every token is known: see services/assistant.py.

import { execFile, execFileSync } from "node:child_process";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, type Json, open, playScenario, type Sitrep, signIn, plainTest as test } from "./fixtures.ts";
import { violations } from "./violations.ts";

const ROOT = resolve(import.meta.dirname, "..");
const PRIVATE = "my-account-is-overdrawn";
const PYTHON = join(ROOT, ".venv/bin/python");
const PRICES = `
[llm.prices]
"gpt-4o" = { input = 2.5, output = 10 }
"text-embedding-3-small" = { input = 100, output = 0 }
`;
/** Each has content capture on. */
const MODES: Record<string, Record<string, string>> = {
  default: { OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true" },
  latest: {
    OTEL_SEMCONV_STABILITY_OPT_IN: "gen_ai_latest_experimental",
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "span_and_event",
  },
};

async function runAssistant(served: Sitrep, mode: string): Promise<void> {
  const env = {
    ...MODES[mode],
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://${served.find(/OTLP\/HTTP is on (\S+)/)}`,
    OTEL_SERVICE_NAME: "assistant",
  };
  const script = ["-W", "ignore::DeprecationWarning", join(ROOT, "services/assistant.py"), PRIVATE];
  const { stderr } = await promisify(execFile)(PYTHON, script, { env });
  expect(stderr).toBe("");
}

/** Searches every cell of both stores, also those that are compressed. */
function isStored(served: Sitrep, text: string): boolean {
  const script = [join(ROOT, "services/search_stores.py"), join(served.folder, "data"), text];
  return Number(execFileSync(PYTHON, script, { encoding: "utf8" })) > 0;
}

for (const mode of Object.keys(MODES)) {
  test(`exact tokens and cost, and no prompt in the store: ${mode} conventions`, async ({ page, served }) => {
    await served.reconfigure(PRICES);
    await runAssistant(served, mode);

    const token = served.run("token", "create", "--role", "agent");
    const { llm } = await served.call("get_service", { service: "assistant" }, token);
    const figures = (row: Json) => [row.model, row.calls, row.errors, row.input_tokens, row.output_tokens, row.cost];
    expect(llm.models.map(figures)).toEqual([
      ["gpt-4o", 7, 1, 8100, 858, 0.02883],
      ["text-embedding-3-small", 2, 0, 80, null, 0.008],
      ["gpt-4o-mini", 1, 0, 100, 16, undefined],
    ]);
    // By default the instrumentation leaves the tokens of streams out of its metrics.
    expect(llm.computed_from).toContain(mode === "default" ? "sampled (tokens" : "sampled (cut-off replies)");

    await signIn(page, served);
    await open(page, `${served.url}/services/assistant`);
    const table = page.getByRole("table", { name: "Model calls" });
    const cells = (row: number) => table.locator("tbody tr").nth(row).getByRole("cell");
    await expect(cells(0)).toHaveText(["7", "1", "0%", /s$/, "–", "8,100", "–", "858", "0.0288"]);
    await expect(cells(2)).toHaveText(["1", "0", "100%", /s$/, "–", "100", "–", "16", "no price"]);
    await expect(page.getByText("The cost leaves out gpt-4o-mini-2024-07-18")).toBeVisible();

    await table.getByRole("link", { name: "gpt-4o", exact: true }).click();
    await page.getByRole("link", { name: "POST /ask" }).first().click();
    const trace = page.getByRole("region", { name: "Trace", exact: true });
    await expect(trace).toContainText("2 model calls · 1 tool call · tokens: 2,700 in, 286 out");
    await expect(trace.locator(".llm-label")).toHaveText([
      /^agent\s*support$/,
      /^model\s*gpt-4o-2024-08-06 · 1,200 in, 30 out · tool_calls$/,
      /^tool\s*find_order$/,
      /^model\s*gpt-4o-2024-08-06 · 1,500 in, 256 out/,
    ]);

    expect(isStored(served, "gpt-4o-2024-08-06")).toBe(true);
    expect(isStored(served, PRIVATE)).toBe(false);
  });
}

test("prompts are stored once the operator says so", async ({ served }) => {
  await served.reconfigure("[llm]\nkeep_content = true\n");
  await runAssistant(served, "default");
  const token = served.run("token", "create", "--role", "agent");
  expect((await served.call("search_logs", { service: "assistant", query: PRIVATE }, token)).total).toBeGreaterThan(0);
  expect(isStored(served, PRIVATE)).toBe(true);
});

test("the demo's brief blames the change of model, and the table shows why", async ({ page, demo }) => {
  await open(page, demo.url);
  await playScenario(page, "model-change");
  await open(page, `${demo.url}/incidents/checkout-api-is-failing`);
  await expect(page.getByText("Switch checkout-api back to synthetic-chat-1.")).toBeVisible();
  const row = page.getByRole("table", { name: "Model calls" }).getByRole("row", { name: /synthetic-chat-2/ });
  await expect(row.locator("td.degraded")).toHaveText(/\d%$/);
  expect(await violations(page)).toEqual([]);

  await page
    .getByRole("link", { name: /end at their token limit/ })
    .first()
    .click();
  await expect(page.locator(".span[aria-current] .llm-label")).toContainText(/256 out · length\s*cut off/);
  expect(await violations(page)).toEqual([]);
});
