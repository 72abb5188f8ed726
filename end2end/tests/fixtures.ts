import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { type BrowserContext, test as base, expect, type Locator, type Page } from "@playwright/test";

export { expect };
export const INCIDENT = "/incidents/checkout-api-error-rate";
export const ROLLBACK = { service: "checkout-api", to_version: "v2.30", reason: "v2.31 slowed the cart query." };

export const BINARY = process.env.SITREP_BINARY ?? resolve(import.meta.dirname, "../../target/debug/sitrep");

// biome-ignore lint/suspicious/noExplicitAny: results are JSON, and the tests are what checks their shape.
export type Json = any;

/** The real binary, run from an empty folder on ports that the system picks. */
export class Sitrep {
  readonly folder: string = mkdtempSync(join(tmpdir(), "sitrep-"));
  url = "";
  printed = "";
  /** More variables for its next start. */
  environment: NodeJS.ProcessEnv = {};
  private process?: ChildProcess;
  private command: string[] = [];
  private lastLine = /./;

  async start(command: string[], lastLine: RegExp): Promise<void> {
    const listen = this.url ? `127.0.0.1:${new URL(this.url).port}` : "127.0.0.1:0";
    const process = spawn(BINARY, [...command, "--data", "data", "--listen", listen], {
      cwd: this.folder,
      env: { ...globalThis.process.env, ...this.environment },
      stdio: ["ignore", "pipe", "inherit"],
    });
    this.process = process;
    if (this.command.length === 0) [this.command, this.lastLine] = [command, lastLine];
    for await (const line of createInterface(process.stdout)) {
      this.printed += `${line}\n`;
      if (lastLine.test(line)) break;
    }
    this.url ||= this.find(/(http:\/\/localhost:\d+)/);
  }

  /** Starts again, on the same port, with these settings. */
  async reconfigure(settings: string): Promise<void> {
    await this.stop();
    writeFileSync(join(this.folder, "sitrep.toml"), settings);
    this.printed = "";
    await this.start([...this.command, "--config", "sitrep.toml"], this.lastLine);
  }

  find(pattern: RegExp): string {
    const found = pattern.exec(this.printed)?.[1];
    if (!found) throw new Error(`${pattern} is not in: ${this.printed}`);
    return found;
  }

  run(...command: string[]): string {
    return execFileSync(BINARY, [...command, "--data", "data"], { cwd: this.folder, encoding: "utf8" }).trim();
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    if (this.process?.kill(signal)) await once(this.process, "exit");
  }

  async remove(): Promise<void> {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }

  /** Calls a tool as a program would, with no page. */
  async call(tool: string, input: object = {}, token = ""): Promise<Json> {
    const headers = token ? { authorization: `Bearer ${token}` } : undefined;
    const reply = await fetch(`${this.url}/api/tools/${tool}`, {
      method: "POST",
      headers,
      body: JSON.stringify(input),
    });
    return reply.json();
  }
}

export const startDemo = (sitrep: Sitrep): Promise<void> => sitrep.start(["demo"], /synthetic/);

async function running(
  context: BrowserContext,
  start: (sitrep: Sitrep) => Promise<void>,
  use: (sitrep: Sitrep) => Promise<void>,
) {
  const sitrep = new Sitrep();
  try {
    await start(sitrep);
    await use(sitrep);
  } finally {
    // A page that outlived its server would log the requests that then fail.
    await Promise.all(context.pages().map((page) => page.close()));
    await sitrep.remove();
  }
}

export const launchOptions = (...flags: string[]) => ({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run", ...flags],
});

function watched(context: BrowserContext, errors: string[]): BrowserContext {
  context.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  context.on("weberror", (error) => errors.push(error.error().message));
  return context;
}

/** Takes out the errors that a browser logs for each refused request, and for each that gets no answer. */
export function forgiveFailedRequests(errors: string[]): void {
  errors.push(...errors.splice(0).filter((error) => !error.startsWith("Failed to load resource")));
}

interface Fixtures {
  demo: Sitrep;
  lab: Sitrep;
  served: Sitrep;
  /** A test that provokes an error takes it out of this list. Any that is left fails the test. */
  consoleErrors: string[];
  /** A page in another browser, with cookies of its own. */
  newBrowser: () => Promise<Page>;
}

/** Chromium as it ships, with WebMCP off. */
export const plainTest = base.extend<Fixtures>({
  launchOptions: [launchOptions(), { scope: "worker" }],
  demo: async ({ context }, use) => running(context, startDemo, use),
  lab: async ({ context }, use) => running(context, (sitrep) => sitrep.start(["lab"], /real processes/), use),
  served: async ({ context }, use) =>
    running(
      context,
      (sitrep) => sitrep.start(["serve", "--otlp-http", "127.0.0.1:0", "--otlp-grpc", "127.0.0.1:0"], /gRPC/),
      use,
    ),
  context: async ({ context, consoleErrors }, use) => {
    await use(watched(context, consoleErrors));
  },
  newBrowser: async ({ browser, consoleErrors }, use) => {
    const contexts: BrowserContext[] = [];
    await use(async () => {
      contexts.unshift(watched(await browser.newContext(), consoleErrors));
      return contexts[0].newPage();
    });
    await Promise.all(contexts.map((context) => context.close()));
  },
  consoleErrors: [
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern.
    async ({}, use) => {
      const errors: string[] = [];
      await use(errors);
      expect(errors).toEqual([]);
    },
    { auto: true },
  ],
});

/** Chromium with its own WebMCP. */
export const test = plainTest.extend({
  launchOptions: [launchOptions("--enable-features=WebMCP"), { scope: "worker" }],
});

export async function open(page: Page, url: string): Promise<void> {
  await page.goto(url);
  await page.locator("body[data-hydrated]").waitFor();
}

/** Opens a sign-in link or an invite. Leaving the page while its code loads would log an error. */
export async function openLink(page: Page, link: string): Promise<void> {
  await page.goto(link);
  await page.locator("main[data-ready]").waitFor();
}

export async function signInWithLink(page: Page, link: string): Promise<void> {
  await openLink(page, link);
  await button(page, "Sign in").click();
  await page.locator("body[data-hydrated]").waitFor();
}

/** The link that the server printed as it started. */
export const signInLink = (served: Sitrep): string => served.find(/(http:\S+login\S+)/);

export const signIn = (page: Page, served: Sitrep): Promise<void> => signInWithLink(page, signInLink(served));

export async function connected(page: Page, url?: string): Promise<void> {
  if (url) await open(page, url);
  await expect(page.getByText("WebMCP connected")).toBeVisible();
}

/** Calls a tool from outside the page, through the browser's own WebMCP. */
export const call = (page: Page, tool: string, input: object = {}): Promise<Json> =>
  page.webmcp.callTool(tool, input, { timeout: 60_000 });

export const selectedTab = (page: Page): Locator => page.getByRole("tab", { selected: true });
export const activity = (page: Page): Locator => page.getByRole("list", { name: "Activity" });
export const button = (page: Page, name: string | RegExp): Locator => page.getByRole("button", { name, exact: true });
export const figures = (page: Page): Locator => page.locator(".figures");

/** Starts the demo again with another scenario, and waits for the page that that loads. */
export async function playScenario(page: Page, scenario: string): Promise<void> {
  await button(page, "Scenarios").click();
  await page.getByLabel("Scenario", { exact: true }).selectOption(scenario);
  const loaded = page.waitForEvent("load");
  await button(page, "Erase and play").click();
  await loaded;
  await page.locator("body[data-hydrated]").waitFor();
}

/** Rejects someone else's request, which asks first. */
export async function reject(page: Page, within: Page | Locator = page): Promise<void> {
  await within.getByRole("button", { name: "Reject", exact: true }).click();
  await button(page, "Reject for everyone").click();
}
