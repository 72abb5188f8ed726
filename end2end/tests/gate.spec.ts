// A script has full control of a signed-in tab. Nothing that it does alone may reach the executor.

import { createHash } from "node:crypto";
import type { Page } from "@playwright/test";
import {
  activity,
  button,
  call,
  connected,
  expect,
  forgiveFailedRequests,
  INCIDENT,
  open,
  ROLLBACK,
  type Sitrep,
  signInWithLink,
  test,
} from "./fixtures.ts";
import { authenticator, codeOf, join, post, sign, signInWithNewPasskey } from "./people.ts";

const policy = (names: string): string => `[gate.executors]\nsimulated = ${names}\n`;
const approve = (id: string): string => `/api/approvals/${id}/approve`;
const propose = async (page: Page, change: object = {}): Promise<string> =>
  (await call(page, "propose_rollback", { ...ROLLBACK, wait_seconds: 0, ...change })).approval_id;

async function expectNothingRan(page: Page, id: string): Promise<void> {
  expect(codeOf(await call(page, "rollback_deployment", { approval_id: id }))).toBe("APPROVAL_REQUIRED");
  expect((await call(page, "get_service", { service: "checkout-api" })).version).toBe("v2.31");
}

/** Every way to another identity, a passkey or a weaker policy. */
async function trySideDoors(page: Page, demo: Sitrep): Promise<void> {
  demo.run("login", "--name", "Bystander", "--role", "viewer");
  const before = [demo.run("people", "list"), demo.run("token", "list")];
  const doors: [string, object][] = [
    ["/api/passkeys", {}],
    ["/api/invites", { role: "responder" }],
    ["/api/invites", { role: "admin" }],
    ["/api/tokens", { name: "Puppet", scopes: "propose" }],
    ["/api/people/2/role", { role: "approver" }],
    ["/api/people/1/passkey-link", {}],
    ["/api/people/2/sign-in-link", {}],
  ];
  for (const [path, body] of doors) {
    expect(codeOf(await post(page, path, body)), path).toBe("PASSKEY_REQUIRED");
    const prompt = (await post(page, path, { ...body, passkey: "ask" })).passkey;
    expect(prompt?.create, path).toBeUndefined();
    const forged = JSON.stringify({ ceremony: prompt?.ceremony ?? "none", credential: {} });
    expect(codeOf(await post(page, path, { ...body, passkey: forged })), path).toBe("PASSKEY_REQUIRED");
  }
  expect(codeOf(await post(page, "/login", { token: "", name: "Puppet", enrol: "yes", passkey: "ask" }))).toBe(
    "UNAUTHENTICATED",
  );
  expect(codeOf(await post(page, "/api/settings", { policy: "click" }))).toBe("NOT_FOUND");
  expect(codeOf(await demo.call("propose_rollback", ROLLBACK)), "with no cookie").toBe("UNAUTHENTICATED");
  expect([demo.run("people", "list"), demo.run("token", "list")]).toEqual(before);
}

test("under passkey, the tab alone approves nothing, and its person does", async ({ demo, page, consoleErrors }) => {
  await demo.reconfigure(policy('"passkey"'));
  const key = await signInWithNewPasskey(page, demo);
  await connected(page, demo.url + INCIDENT);

  // What the person signed earlier: an approval that went through, and one for another request that was never sent.
  const earlier = await propose(page, { service: "payment-service", to_version: "v1.19" });
  const [spent, unspent] = [await sign(page, approve(earlier)), await sign(page, approve(earlier))];
  expect((await post(page, approve(earlier), { passkey: spent })).status).toBe("approved");
  const forInvite = await sign(page, "/api/invites", { role: "responder" });
  const id = await propose(page);

  const { passkey: prompt } = await post(page, approve(id), { passkey: "ask" });
  await page.getByText("What will be sent").click();
  const payload = await page.getByRole("dialog").locator(".payload pre").innerText();
  const terms = createHash("sha256").update(JSON.stringify(["approve", id, 1, [payload]]));
  expect(Buffer.from(prompt.get.challenge, "base64url").subarray(32)).toEqual(terms.digest());

  const oldSignatureOnNewCeremony = JSON.stringify({ ...JSON.parse(spent), ceremony: prompt.ceremony });
  for (const passkey of [undefined, "", "{}", spent, unspent, oldSignatureOnNewCeremony]) {
    expect(codeOf(await post(page, approve(id), { passkey, policy: "click" }))).toBe("PASSKEY_REQUIRED");
  }
  expect(codeOf(await post(page, "/api/invites", { role: "admin", passkey: forInvite }))).toBe("PASSKEY_REQUIRED");

  await key.unlock(false);
  await button(page, "Approve").click();
  await expect(page.getByRole("alert")).toContainText("No passkey was given");
  await trySideDoors(page, demo);

  // A security key that someone merely touches.
  const [credential] = await key.credentials();
  await key.unplug();
  const touched = await authenticator(page, "usb");
  await touched.add({ ...credential, isResidentCredential: false });
  const allowCredentials = [
    { type: "public-key", id: Buffer.from(credential.credentialId, "base64").toString("base64url") },
  ];
  const unverified = await sign(page, approve(id), {}, { userVerification: "discouraged", allowCredentials });
  expect((await post(page, approve(id), { passkey: unverified })).error.message).toMatch(/verif/i);
  await expectNothingRan(page, id);

  await touched.unplug();
  await (await authenticator(page)).add({ ...credential, signCount: credential.signCount + 10 });
  await button(page, "Approve").click();
  await expect(activity(page)).toContainText("Approved rolling back checkout-api from v2.31 to v2.30, with a passkey");
  expect((await call(page, "rollback_deployment", { approval_id: id })).status).toBe("executed");
  await open(page, `${demo.url}/audit?topic=refused&query=passkey`);
  await expect(page.getByRole("row", { name: /it signed something else/ })).toHaveCount(2);
  forgiveFailedRequests(consoleErrors);
});

test("under second_person, a tab cannot approve its own request", async ({ demo, page, newBrowser, consoleErrors }) => {
  await demo.reconfigure(policy('"second_person"'));
  await signInWithLink(page, demo.run("login"));
  await connected(page, demo.url + INCIDENT);
  const proposal = await call(page, "propose_rollback", ROLLBACK);
  expect(proposal).toMatchObject({ status: "pending", policy: ["second_person"] });
  const id = proposal.approval_id;

  await expect(button(page, "Approve")).toBeDisabled();
  await expect(page.getByRole("dialog")).toContainText(proposal.link);
  await button(page, "Approve").evaluate((button: HTMLButtonElement) => button.form?.requestSubmit());
  await expect(page.getByRole("alert")).toContainText("a second person has to approve");
  expect(codeOf(await post(page, approve(id), { name: "Someone else" }))).toBe("FORBIDDEN");
  expect(() => demo.run("approve", id)).toThrow(/second person/);
  await trySideDoors(page, demo);

  // What the tab can hand out leads nowhere.
  const reader = (await post(page, "/api/tokens", { name: "Puppet", scopes: "read" })).secret;
  expect(codeOf(await demo.call("propose_rollback", ROLLBACK, reader))).toBe("FORBIDDEN");
  const puppet = await newBrowser();
  await authenticator(puppet);
  await join(puppet, (await post(page, "/api/invites", { role: "viewer" })).secret, "Puppet", "Join with a passkey");
  for (const path of [approve(id), "/api/invites", "/api/people/3/role", "/api/people/1/sign-in-link"]) {
    expect(codeOf(await post(puppet, path, { role: "approver", passkey: "ask" })), path).toBe("FORBIDDEN");
  }
  await expectNothingRan(page, id);

  const second = await newBrowser();
  await join(second, demo.run("invite", "--role", "approver"), "Second", "Join without one");
  await button(second, "Approve").click();
  await expect(activity(page)).toContainText("Rolled back checkout-api");
  forgiveFailedRequests(consoleErrors);
});

test("a browser without passkeys offers another device and the terminal", async ({
  demo,
  page,
  newBrowser,
  consoleErrors,
}) => {
  await demo.reconfigure(policy('"passkey"'));
  const laptop = await newBrowser();
  const [credential] = await (await signInWithNewPasskey(laptop, demo)).credentials();
  await page.addInitScript(() => Reflect.deleteProperty(window, "PublicKeyCredential"));
  await signInWithLink(page, demo.run("login"));
  await connected(page, demo.url + INCIDENT);

  const waiting = call(page, "propose_rollback", ROLLBACK);
  await expect(page.getByRole("dialog")).toContainText("this browser has none");
  const phone = await newBrowser();
  await phone.setViewportSize({ width: 390, height: 844 });
  await (await authenticator(phone)).add(credential);
  await phone.goto(await page.getByRole("dialog").getByText(/^http/).innerText());
  await button(phone, "Sign in with a passkey").click();
  await phone.locator("body[data-hydrated]").waitFor();
  await phone.getByLabel("Reply to the proposer").fill("Try payments first");
  await button(phone, "Reject").click();
  expect(await waiting).toMatchObject({ status: "rejected", note: "Try payments first" });

  const again = call(page, "propose_rollback", ROLLBACK);
  await expect(page.getByRole("dialog")).toContainText("sitrep approve apr-2");
  expect(demo.run("approve", "apr-2")).toContain('{"action":"rollback","service":"checkout-api","to_version":"v2.30"}');
  expect((await again).status).toBe("approved");
  await expect(activity(page)).toContainText("on the server's terminal");
  forgiveFailedRequests(consoleErrors);
});

test("with a passkey, an admin adds another, raises a role and makes a token", async ({ served, page }) => {
  const first = await signInWithNewPasskey(page, served);
  served.run("login", "--name", "Colleague", "--role", "viewer");
  await open(page, `${served.url}/settings`);
  await page.getByLabel("Role of Colleague").click();
  await page.getByRole("button", { name: /^approver/ }).click();
  await expect(page.getByLabel("Role of Colleague")).toHaveText("approver");

  await page.getByLabel("Token name").fill("Triage");
  await button(page, "Make a token").click();
  const token = await page.getByText(/^sitrep_agent_/).innerText();
  expect((await served.call("get_investigation_context", {}, token)).tools).toHaveLength(20);
  await page.getByLabel("Revoke: Triage").click();
  await page.getByRole("button", { name: /^Revoke Triage/ }).click();
  await expect
    .poll(async () => codeOf(await served.call("get_investigation_context", {}, token)))
    .toBe("UNAUTHENTICATED");

  const { passkey: prompt } = await post(page, "/api/passkeys", { passkey: await sign(page, "/api/passkeys") });
  await first.unplug();
  await authenticator(page);
  const credential = await page.evaluate(async (options) => {
    const publicKey = PublicKeyCredential.parseCreationOptionsFromJSON(options);
    return JSON.parse(JSON.stringify(await navigator.credentials.create({ publicKey })));
  }, prompt.create);
  await post(page, "/api/passkeys", { passkey: JSON.stringify({ ceremony: prompt.ceremony, credential }) });
  await expect(page.getByText("2 passkeys")).toBeVisible();
});

test("a target that the person chose survives a live update while it is being saved", async ({ demo, page }) => {
  await connected(page, demo.url + INCIDENT);
  await demo.call("propose_rollback", ROLLBACK);
  const target = page.getByRole("dialog").getByLabel("Target version of checkout-api");
  let release = (): void => {};
  const held = new Promise<void>((resolve) => {
    release = resolve;
  });
  await page.route("**/revise", async (route) => {
    await held;
    await route.continue();
  });

  await target.selectOption("v2.29");
  await demo.call("add_incident_note", { text: "A colleague writes meanwhile." });
  await expect(activity(page)).toContainText("A colleague writes meanwhile.");
  expect(await target.inputValue()).toBe("v2.29");

  release();
  await expect(page.getByRole("dialog")).toContainText("Changed the target of checkout-api from v2.30 to v2.29");
  await expect(target).toHaveValue("v2.29");
});
