// Plays a recording into a server as if it were happening now, and asks for the brief of a new incident.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Json, Sitrep, signInLink } from "../tests/fixtures.ts";
import { type Export, framed, TELEMETRY } from "./recording.ts";
import { shifted } from "./shift.ts";

/** The end of the data is sent live, so that the time that the import takes does not read as silence. */
const LIVE_MS = 10_000;

async function post(url: string, init: RequestInit): Promise<Response> {
  const reply = await fetch(url, { method: "POST", redirect: "manual", ...init });
  if (reply.status >= 400) throw new Error(`${url} answered ${reply.status}: ${await reply.text()}`);
  return reply;
}

/** Returns how far it moved the data. */
async function play(sitrep: Sitrep, exports: Export[], endMs: number): Promise<number> {
  const startedMs = Date.now();
  const shiftMs = startedMs + LIVE_MS - endMs;
  const moved = exports.map((one) => shifted(one, shiftMs));
  const past = moved.filter(({ arrivedMs }) => arrivedMs <= startedMs);
  writeFileSync(join(sitrep.folder, TELEMETRY), Buffer.concat(past.map(({ body }) => framed(body))));
  sitrep.run("import", TELEMETRY);

  await sitrep.start(["serve", "--otlp-http", "127.0.0.1:0", "--otlp-grpc", "127.0.0.1:0"], /gRPC/);
  const intake = `http://${sitrep.find(/OTLP\/HTTP is on (\S+)/)}`;
  for (const { arrivedMs, path, body } of moved.slice(past.length)) {
    await sleep(Math.max(0, arrivedMs - Date.now()));
    await post(intake + path, { headers: { "content-type": "application/x-protobuf" }, body: new Uint8Array(body) });
  }
  const lateMs = Date.now() - (endMs + shiftMs);
  if (lateMs > LIVE_MS) console.warn(`Loading was slow, so the data ended ${Math.round(lateMs / 1000)} s ago.`);
  return shiftMs;
}

async function declare(sitrep: Sitrep, service: string): Promise<void> {
  const origin = sitrep.url;
  const signedIn = await post(signInLink(sitrep), { headers: { origin } });
  const cookie = signedIn.headers.getSetCookie().map((line) => line.split(";")[0]);
  await post(`${origin}/api/incidents`, {
    headers: { origin, cookie: cookie.join("; "), "content-type": "application/json" },
    body: JSON.stringify({ title: "Customers complain", service, severity: "SEV-2" }),
  });
}

/** What `get_incident` says at `endMs`, given all that had arrived by then. */
export async function incidentAt(
  exports: Export[],
  endMs: number,
  service: string,
): Promise<{ incident: Json; shiftMs: number }> {
  const sitrep = new Sitrep();
  try {
    const shiftMs = await play(sitrep, exports, endMs);
    await declare(sitrep, service);
    const incident = await sitrep.call("get_incident", {}, sitrep.run("token", "create", "--role", "agent"));
    if (!incident.brief) throw new Error(`There is no brief in: ${JSON.stringify(incident)}`);
    return { incident, shiftMs };
  } finally {
    await sitrep.remove();
  }
}
