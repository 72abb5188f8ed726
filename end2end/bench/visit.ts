// The demo's incident page: what a first visit costs, how soon a call shows, and whether memory grows.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout } from "node:timers/promises";
import { type Browser, chromium, type Page } from "@playwright/test";
import { call, INCIDENT, launchOptions, open, Sitrep, startDemo } from "../tests/fixtures.ts";

const CALLS: [string, object, string][] = [
  ["query_metrics", { service: "checkout-api", metric: "error_rate" }, "Metrics"],
  ["search_traces", { status: "error" }, "Traces"],
  ["search_logs", { query: "timeout" }, "Logs"],
  ["get_deployments", {}, "Deployments"],
  ["get_service", { service: "checkout-api" }, "Overview"],
];

interface Marks {
  registered: number[];
  hydrated: number;
  shifted: number;
  answered: number;
  shown: number;
  listed: number;
}
declare const marks: Marks;

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

async function repeated(times: number, measure: () => Promise<number>): Promise<number> {
  const values = [];
  for (let nth = 0; nth < times; nth++) values.push(await measure());
  return median(values);
}

async function timeFetch(url: string, cookie: string): Promise<number> {
  const started = performance.now();
  await (await fetch(url, { headers: { cookie, "accept-encoding": "identity" } })).arrayBuffer();
  return performance.now() - started;
}

/** Beside it, a server that has the same bytes ready. */
async function html(url: string): Promise<[number, number]> {
  const first = await fetch(url);
  const [cookie, body] = [first.headers.getSetCookie()[0].split(";")[0], await first.text()];
  const peer = createServer((_, reply) => reply.end(body)).listen(0, "127.0.0.1");
  await once(peer, "listening");
  const peerUrl = `http://127.0.0.1:${(peer.address() as AddressInfo).port}`;
  const times = [
    await repeated(41, () => timeFetch(url, cookie)),
    await repeated(41, () => timeFetch(peerUrl, cookie)),
  ];
  peer.close().closeAllConnections();
  return [times[0], times[1]];
}

/** Runs in the page, before its own scripts. */
function watch(): void {
  const own: Marks = { registered: [], hydrated: 0, shifted: 0, answered: 0, shown: 0, listed: 0 };
  Object.assign(window, { marks: own });
  // biome-ignore lint/suspicious/noExplicitAny: the DOM's types have neither WebMCP nor layout shifts.
  type Untyped = any;
  const host = (document as Untyped).modelContext;
  const register = host.registerTool.bind(host);
  host.registerTool = (tool: Untyped, ...rest: unknown[]) => {
    own.registered.push(performance.now());
    const execute = async (...input: unknown[]) => {
      const result = await tool.execute(...input);
      own.answered = performance.now();
      return result;
    };
    return register({ ...tool, execute }, ...rest);
  };
  new PerformanceObserver((list) => {
    for (const shift of list.getEntries()) own.shifted += (shift as Untyped).value;
  }).observe({ type: "layout-shift", buffered: true });
  new MutationObserver(() => requestAnimationFrame(() => (own.shown = performance.now()))).observe(document, {
    subtree: true,
    attributeFilter: ["aria-selected"],
  });
  const hydration = new MutationObserver(() => {
    own.hydrated = performance.now();
    new MutationObserver((changes) => {
      if (changes.some((change) => [...change.addedNodes].some((node) => node.nodeName === "LI"))) {
        requestAnimationFrame(() => (own.listed = performance.now()));
      }
    }).observe(document.querySelector("[aria-label=Activity]") as Element, { childList: true });
  });
  hydration.observe(document, { subtree: true, attributeFilter: ["data-hydrated"] });
}

async function firstVisit(browser: Browser, url: string) {
  const page = await (await browser.newContext({ viewport: { width: 1440, height: 900 } })).newPage();
  await page.addInitScript(watch);
  await open(page, url);
  await page.waitForTimeout(1_000);
  const seen = await page.evaluate(() => {
    const entries = ["navigation", "resource"].flatMap((type) => performance.getEntriesByType(type));
    return {
      bytes: entries.reduce((sum, entry) => sum + (entry as PerformanceResourceTiming).transferSize, 0),
      foreign: entries.filter((entry) => new URL(entry.name).origin !== location.origin).length,
      registered: marks.registered[11],
      hydrated: marks.hydrated,
      shifted: marks.shifted,
    };
  });
  return { page, ...seen };
}

/** From its result to the frame with its view, and to the one with its entry in the activity list. */
async function effectOfCall(page: Page, nth: number): Promise<[number, number]> {
  const [tool, input, tab] = CALLS[nth % CALLS.length];
  await call(page, tool, input);
  // Looking for the tab runs in the page, and would take the time that is being measured.
  await setTimeout(300);
  await page.getByRole("tab", { name: tab, selected: true }).waitFor();
  return page.evaluate(() => [marks.shown - marks.answered, marks.listed - marks.answered] as [number, number]);
}

/** The script heap after a collection, the document's nodes, and the wasm's memory, which never shrinks. */
async function memory(page: Page): Promise<number[]> {
  await effectOfCall(page, CALLS.length - 1);
  const session = await page.context().newCDPSession(page);
  await session.send("HeapProfiler.collectGarbage");
  const [{ usedSize }, { nodes }] = [
    await session.send("Runtime.getHeapUsage"),
    await session.send("Memory.getDOMCounters"),
  ];
  const wasm: number = await page.evaluate(
    "import('/pkg/sitrep.js').then(async (code) => (await code.default()).memory.buffer.byteLength)",
  );
  return [usedSize / 1e6, wasm / 1e6, nodes];
}

async function afterCalls(page: Page, calls: number): Promise<number[]> {
  for (let nth = 0; nth < calls; nth++) {
    const [tool, input, tab] = CALLS[nth % CALLS.length];
    await call(page, tool, input);
    await page.getByRole("tab", { name: tab, selected: true }).waitFor();
  }
  return memory(page);
}

function row(what: string, value: number, most: number, unit: string, beside = ""): void {
  const figure = `${Number(value.toPrecision(3))} ${unit}`.trim();
  console.log(`| ${what} | ${figure} | ${beside} | at most ${most} | ${value <= most ? "met" : "missed"} |`);
}

const [demo, browser] = [new Sitrep(), await chromium.launch(launchOptions("--enable-features=WebMCP"))];
try {
  await startDemo(demo);
  console.log("| Work | Sitrep | Beside it | Target | Result |\n| --- | --- | --- | --- | --- |");
  const [own, peer] = await html(demo.url + INCIDENT);
  row(
    "The incident's HTML",
    own,
    20,
    "ms",
    `${peer.toFixed(2)} ms for the same bytes, ready: ${(own / peer).toFixed(0)} times`,
  );
  const home = await firstVisit(browser, demo.url);
  await home.page.context().close();
  const visits = [];
  for (let visit = 0; visit < 5; visit++) {
    await visits.at(-1)?.page.context().close();
    visits.push(await firstVisit(browser, demo.url + INCIDENT));
  }
  row("A first visit", median(visits.map((visit) => visit.bytes)) / 1e3, 1000, "kB");
  row("A first visit to the home page", home.bytes / 1e3, 1000, "kB");
  row("Requests to other origins", Math.max(...visits.map((visit) => visit.foreign)), 0, "");
  const hydrated = `hydrated at ${median(visits.map((visit) => visit.hydrated)).toFixed(0)} ms`;
  row("Twelve tools registered", median(visits.map((visit) => visit.registered)), 1000, "ms", hydrated);
  row("Layout shift", Math.max(...visits.map((visit) => visit.shifted)), 0, "");
  const { page } = visits[visits.length - 1];
  const effects = [];
  for (let nth = 0; nth < 50; nth++) effects.push(await effectOfCall(page, nth));
  const [shown, listed] = [median(effects.map((times) => times[0])), median(effects.map((times) => times[1]))];
  row("From a call's result to its frame", shown, 50, "ms", `in the activity list at ${listed.toFixed(0)} ms`);
  // The activity list grows until it has its 200 entries.
  const [before, after] = [await afterCalls(page, 250), await afterCalls(page, 1_000)];
  for (const [place, what] of ["Script heap, MB", "Wasm memory, MB", "Nodes"].entries()) {
    const figures = `${Number(before[place].toPrecision(4))} to ${Number(after[place].toPrecision(4))}`;
    row(`${what}, over 1,000 calls`, after[place] / before[place], 1.5, "times", figures);
  }
} finally {
  await browser.close();
  await demo.remove();
}
