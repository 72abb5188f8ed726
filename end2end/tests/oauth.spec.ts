// A client that cannot send a header of its own connects to /mcp by OAuth, with the official SDKs.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo, Server } from "node:net";
import { join } from "node:path";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Page } from "@playwright/test";
import {
  button,
  expect,
  forgiveFailedRequests,
  type Json,
  open,
  openLink,
  signIn,
  plainTest as test,
} from "./fixtures.ts";
import { signInWithNewPasskey } from "./people.ts";

const US = { name: "Hosted chat", version: "1" };

async function portOf(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return (server.address() as AddressInfo).port;
}

/** What the SDK asks of its host: somewhere to keep things, and a browser. */
async function host(): Promise<Json> {
  const redirectUrl = `http://127.0.0.1:${await portOf(createServer((_, reply) => reply.end("Back")))}/back`;
  const kept: Json = {};
  const keep = (key: string) => (value: Json) => void Object.assign(kept, { [key]: value });
  return {
    kept,
    redirectUrl,
    clientMetadata: { client_name: US.name, redirect_uris: [redirectUrl] },
    state: () => "kept by the client",
    clientInformation: () => kept.client,
    saveClientInformation: keep("client"),
    tokens: () => kept.tokens,
    saveTokens: keep("tokens"),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep("verifier"),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keep("discovery"),
    redirectToAuthorization: keep("url"),
  };
}

async function answer(page: Page, choice: string): Promise<URLSearchParams> {
  await page.locator("main[data-ready]").getByText(choice, { exact: true }).click();
  await page.waitForURL(/\/back\?/);
  return new URL(page.url()).searchParams;
}

test("the SDK v1 registers, a person signs in and allows it, and its token refreshes and never approves", async ({
  served,
  page,
  consoleErrors,
}) => {
  await signInWithNewPasskey(page, served);
  await page.goto("about:blank");
  await page.context().clearCookies();
  const authProvider = await host();
  const transport = () => new StreamableHTTPClientTransport(new URL(`${served.url}/mcp`), { authProvider });
  const first = transport();
  await expect(new Client(US).connect(first)).rejects.toThrow(/Unauthorized/);

  await openLink(page, String(authProvider.kept.url));
  await button(page, "Sign in with a passkey").click();
  await expect(page.getByRole("heading", { name: "Connect Hosted chat to Sitrep?" })).toBeVisible();
  const back = await answer(page, "Allow, with your passkey");
  expect(back.get("state")).toBe("kept by the client");
  await first.finishAuth(back.get("code") ?? "");
  const client = new Client(US);
  await client.connect(transport());
  expect((await client.listTools()).tools.map((tool) => tool.name)).toContain("propose_rollback");

  const { access_token, refresh_token } = authProvider.kept.tokens;
  const headers = { authorization: `Bearer ${access_token}`, origin: served.url };
  expect((await fetch(`${served.url}/api/approvals/apr-1/approve`, { method: "POST", headers })).status).toBe(403);
  authProvider.kept.tokens.access_token = "expired";
  await client.callTool({ name: "get_deployments", arguments: {} });
  expect(authProvider.kept.tokens.refresh_token).not.toBe(refresh_token);
  await open(page, `${served.url}/audit`);
  await expect(page.getByRole("row", { name: /get_deployments/ })).toContainText(/Hosted chat.*agent of Operator/);

  served.run("token", "revoke", /(\d+).*Hosted chat/.exec(served.run("token", "list"))?.[1] ?? "");
  await expect(client.listTools()).rejects.toThrow();
  forgiveFailedRequests(consoleErrors);
});

test("the SDK v2 is known by its document, and someone without a passkey can refuse or allow reading", async ({
  served,
  page,
}) => {
  const certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem";
  const extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
  execFileSync("openssl", `${certificate} ${extensions}`.split(" "), { cwd: served.folder, stdio: "pipe" });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(served.folder, name)));
  const authProvider = await host();
  const site = createTlsServer({ key, cert }, (_, reply) =>
    reply.end(JSON.stringify({ ...authProvider.clientMetadata, client_id: authProvider.clientMetadataUrl })),
  );
  authProvider.clientMetadataUrl = `https://localhost:${await portOf(site)}/client.json`;
  served.environment = { SSL_CERT_FILE: join(served.folder, "cert.pem") };
  await served.reconfigure("");
  await signIn(page, served);

  const transport = () => new v2.StreamableHTTPClientTransport(new URL(`${served.url}/mcp`), { authProvider });
  const first = transport();
  await expect(new v2.Client(US).connect(first)).rejects.toThrow(/Unauthorized/);
  const url: URL = authProvider.kept.url;
  expect(url.searchParams.get("client_id")).toBe(authProvider.clientMetadataUrl);
  await page.goto(String(url));
  await expect(page.getByText("More than reading takes a passkey")).toBeVisible();
  expect((await answer(page, "Do not allow")).get("error")).toBe("access_denied");

  await page.goto(String(url));
  await first.finishAuth(await answer(page, "Allow reading only"));
  const client = new v2.Client(US, { versionNegotiation: { mode: "auto" } });
  await client.connect(transport());
  expect((await client.listTools()).tools).toHaveLength(11);
});
