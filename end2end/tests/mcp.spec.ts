// Sitrep as an MCP server: the official clients, the conformance tool, and the page's console.

import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  activity,
  button,
  expect,
  INCIDENT,
  type Json,
  open,
  ROLLBACK,
  selectedTab,
  signIn,
  startDemo,
  plainTest as test,
} from "./fixtures.ts";

const US = { name: "Coding agent", version: "1" };

async function oldClient(url: string, token?: string): Promise<Json> {
  const client = new Client(US);
  const requestInit = token ? { headers: { authorization: `Bearer ${token}` } } : undefined;
  await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
  return client;
}

async function newClient(url: string, mode: "auto" | "legacy"): Promise<Json> {
  const client = new v2.Client(US, { versionNegotiation: { mode } });
  await client.connect(new v2.StreamableHTTPClientTransport(new URL(`${url}/mcp`)));
  expect(client.getNegotiatedProtocolVersion()).toBe(mode === "auto" ? "2026-07-28" : "2025-11-25");
  return client;
}

const clients: [string, string, (url: string) => Promise<Json>][] = [
  ["v1", "MCP agent", oldClient],
  ["v2 on 2025-11-25", "MCP agent", (url) => newClient(url, "legacy")],
  ["v2 on 2026-07-28", US.name, (url) => newClient(url, "auto")],
];

for (const [name, agent, connect] of clients) {
  test(`the SDK ${name} completes an investigation while a person follows`, async ({ demo, page }) => {
    await open(page, demo.url + INCIDENT);
    const client = await connect(demo.url);
    const call = async (name: string, input: object = {}): Promise<Json> =>
      (await client.callTool({ name, arguments: input })).structuredContent;
    const described = ({ name, description, inputSchema, annotations }: Json) => [
      name,
      description,
      inputSchema,
      annotations.readOnlyHint,
    ];
    const inPage = (await (await fetch(`${demo.url}/api/tools`)).json()).tools;
    expect((await client.listTools()).tools.map(described)).toEqual(inPage.map(described));

    expect((await call("get_incident")).brief.suspects[0].service).toBe("checkout-api");
    await page.getByLabel(/Also here/).click();
    await page.getByRole("button", { name: `Follow ${agent}` }).click();
    const { traces } = await call("search_traces", { service: "checkout-api", status: "error" });
    const trace = await call("get_trace", { trace_id: traces[0].trace_id });
    await expect(selectedTab(page)).toHaveText("Traces");
    await expect(activity(page)).toContainText(agent);
    const { link, evidence_id, ...result } = trace;
    expect(await demo.call("get_trace", { trace_id: traces[0].trace_id })).toMatchObject(result);
    await open(page, link);
    await expect(page.getByRole("region", { name: "Evidence" })).toContainText(evidence_id);

    const { approval_id, status } = await call("propose_rollback", { ...ROLLBACK, evidence_ids: [evidence_id] });
    expect(status).toBe("pending");
    const early = await client.callTool({ name: "rollback_deployment", arguments: { approval_id } });
    expect([early.isError, early.structuredContent.error.code]).toEqual([true, "APPROVAL_REQUIRED"]);
    await button(page, "Approve").click();
    await expect.poll(async () => (await call("get_incident")).approval.recovery?.state).toBe("recovered");

    await page.close();
    await demo.stop();
    await startDemo(demo);
    expect((await call("rollback_deployment", { approval_id })).status, "with no new handshake").toBe("executed");
    await client.close();
  });
}

test("a token sees its own tools, until it is revoked", async ({ served }) => {
  await expect(oldClient(served.url)).rejects.toThrow(/UNAUTHENTICATED/);
  const client = await oldClient(served.url, served.run("token", "create", "--role", "agent", "--scopes", "read"));
  expect((await client.listTools()).tools).toHaveLength(11);
  const refused = await client.callTool({ name: "add_incident_note", arguments: { text: "Hello" } });
  expect(refused.structuredContent.error.code).toBe("FORBIDDEN");
  served.run("token", "revoke", /\d+/.exec(served.run("token", "list"))?.[0] ?? "");
  await expect(client.listTools()).rejects.toThrow(/revoked/);
});

test("the conformance tool's scenarios that need no fixture tools pass", ({ demo }) => {
  const tool = resolve(import.meta.dirname, "../node_modules/.bin/conformance");
  for (const scenario of ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"]) {
    const command = ["server", "--url", `${demo.url}/mcp`, "--scenario", scenario];
    expect(execFileSync(tool, command, { cwd: demo.folder, encoding: "utf8" }), scenario).toMatch(
      /Passed: ([1-9])\/\1, 0 failed/,
    );
  }
});

test("the console shakes hands, calls a tool from its form, and shows the wire", async ({ demo, page }) => {
  await open(page, `${demo.url}/console`);
  const wire = page.locator(".exchange");
  await expect(page.getByText(/Connected to sitrep \S+ on 2026-07-28, 12 tools/)).toBeVisible();
  await expect(wire.locator("summary")).toHaveText([/tools\/list.*s$/, /server\/discover/]);

  await button(page, "search_logs").click();
  await page.getByLabel("service", { exact: true }).fill("checkout-api");
  await page.getByLabel("level", { exact: true }).selectOption("error");
  await page.getByLabel("limit", { exact: true }).fill("2");
  await demo.call("add_incident_note", { text: "An event redraws the page." });
  await expect(activity(page)).toContainText("An event redraws the page.");
  await button(page, "Call").click();
  const result = page.getByRole("region", { name: "Result" });
  await expect(result).toContainText("evidence_id");
  expect(JSON.parse(await result.locator("pre").innerText()).logs).toHaveLength(2);
  await expect(activity(page)).toContainText("MCP console");
  await wire.first().locator("summary").click();
  await expect(wire.first().getByLabel("Request")).toContainText(/mcp-name: search_logs.*"limit": 2/s);
  await expect(wire.first().getByLabel("Response")).toContainText(/HTTP 200.*"structuredContent"/s);

  await page.getByText("Raw JSON instead").click();
  await page.getByLabel("Arguments as JSON").fill('{"limit": 0}');
  await button(page, "Call").click();
  await expect(result).toContainText("INVALID_ARGUMENTS");

  await page.getByLabel("Protocol version").selectOption("2025-11-25");
  await button(page, "Connect").click();
  await expect(page.getByText(/on 2025-11-25, 12 tools/)).toBeVisible();
  await expect(wire.nth(2)).toContainText("initialize");
});

test("the console takes a token, and Settings has the lines to paste", async ({ served, page }) => {
  await signIn(page, served);
  await page.getByRole("link", { name: "Settings" }).click();
  await expect(page.getByText(`claude mcp add --transport http sitrep`)).toContainText(`${served.url}/mcp`);
  await page.getByRole("link", { name: "Try it in the console" }).click();
  await expect(page.getByText(/20 tools/)).toBeVisible();
  const token = served.run("token", "create", "--role", "agent", "--scopes", "read");
  await page.getByLabel("Token", { exact: true }).fill(token);
  await button(page, "Connect").click();
  await expect(page.getByText(/11 tools/)).toBeVisible();
  expect(await page.locator("main").textContent()).not.toContain(token);

  await page.getByRole("link", { name: "Settings" }).click();
  await page.getByRole("link", { name: "Try it in the console" }).click();
  await expect(page.getByText(/11 tools/)).toBeVisible();
  await expect(page.getByLabel("Token", { exact: true }), "the token in use is still in its field").toHaveValue(token);
  await page.getByLabel("Token", { exact: true }).clear();
  await expect(page.getByText(/11 tools/)).toBeHidden();
  await button(page, "Connect").click();
  await expect(page.getByText(/20 tools/)).toBeVisible();
});
