// From a fault in the shop to its cause in Slack, in real time and with nobody at a page.

import { setTimeout as sleep } from "node:timers/promises";
import { PRODUCTION } from "../drill/environments.ts";
import { stalledDatabase } from "../drill/faults.ts";
import { keepVisiting } from "../drill/traffic.ts";
import { Slack } from "../services/slack.ts";
import { Cluster } from "../shop/cluster.ts";
import { post } from "../shop/load.ts";
import { expect, type Json } from "./fixtures.ts";
import { alertmanagerFor, test } from "./prometheus.ts";

const MINUTE_MS = 60_000;
/** The least that gives the brief a baseline. */
const CALM_MS = 4 * MINUTE_MS;
/** As a rule with `for: 2m` would wait. */
const PENDING_MS = 2 * MINUTE_MS;

test("three services alert for one stalled database, and one Slack thread names it within a minute", async ({
  served,
  launch,
}) => {
  test.setTimeout(10 * MINUTE_MS);
  const slack = new Slack();
  await served.reconfigure(await slack.start());
  const alertmanager = await alertmanagerFor(served, launch);
  const cluster = new Cluster(`http://${served.find(/OTLP\/HTTP is on (\S+)/)}`);
  const closing = new AbortController();
  let fault: { end: () => Promise<unknown> } | undefined;
  try {
    const redisUrl = await cluster.startRedis();
    const orders = await cluster.startReplica(PRODUCTION, redisUrl, "replica");
    const shop = await cluster.deployAllButOrders(PRODUCTION, redisUrl, orders.url);
    keepVisiting(shop.storefronts, PRODUCTION, closing.signal);
    await sleep(CALM_MS);
    fault = await stalledDatabase({ redisUrl });
    await sleep(PENDING_MS);

    const alert = (service: string) => ({ labels: { alertname: "HighLatency", service, severity: "critical" } });
    expect(await post(alertmanager, ["orders", "storefront", "mailer"].map(alert))).toBe(200);
    const named = expect.stringMatching(/\(was .*redis/s);
    await expect.poll(() => slack.threads(), { timeout: MINUTE_MS }).toEqual([expect.arrayContaining([named])]);

    const token = served.run("token", "create", "--role", "agent");
    const readIncident = (): Promise<Json> => served.call("get_incident", {}, token);
    // The later alerts wait a few seconds for the topology, so the first one's brief can reach Slack before they join.
    await expect.poll(readIncident).toMatchObject({ alerts_firing: 3, other_incidents: [] });
    const incident = await readIncident();
    expect(incident.brief.suspects[0]).toMatchObject({ kind: "database", service: expect.stringContaining("redis") });
    await expect
      .poll(() => slack.threads().map(([parent]) => parent))
      .toEqual([expect.stringMatching(/Also alerting: \w+, \w+\..*redis/s)]);
  } finally {
    closing.abort();
    await fault?.end();
    await cluster.remove();
  }
});
