// Runs the shop in real time, and records its telemetry and what was done to it.

import { mkdirSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Cluster } from "../shop/cluster.ts";
import { runProduction, runStaging, STAGING } from "./environments.ts";
import { FAULTS } from "./faults.ts";
import { type Labels, MINUTE_MS, writeLabels } from "./recording.ts";
import { startSink } from "./sink.ts";

const BASELINE_MINUTES = 6;
const FAULT_MINUTES = 3;
const PAUSE_MINUTES = 3;
const CALM_MINUTES = 60;
/** The SDKs' own intervals: a minute for metrics, and up to five seconds for spans and logs. */
const DEFAULT_EXPORTS = {};

const now = (): string => new Date().toISOString();

async function play(cluster: Cluster, plan: Labels["plan"], folder: string, scale: number): Promise<void> {
  const pass = (minutes: number, what: string): Promise<void> => {
    console.log(`${now()} ${plan}: ${what} for ${Math.round(minutes * scale * 60)} s`);
    return sleep(minutes * scale * MINUTE_MS);
  };
  const production = await runProduction(cluster);
  await runStaging(cluster);
  const start = now();
  await pass(BASELINE_MINUTES, "baseline");
  const staging_words = [STAGING.environment, STAGING.version];
  const labels: Labels = { plan, scale, start, baseline_end: now(), staging_words, faults: [] };
  writeLabels(folder, labels);
  if (plan === "calm") return pass(CALM_MINUTES, "calm");

  for (const [name, begin] of Object.entries(FAULTS)) {
    if (labels.faults.length > 0) await pass(PAUSE_MINUTES, "calm");
    const { suspect, end } = await begin(production);
    const start = now();
    await pass(FAULT_MINUTES, name);
    await end();
    labels.faults.push({ name, start, end: now(), declare_on: "storefront", suspect });
    writeLabels(folder, labels);
  }
}

export async function record(plan: Labels["plan"], folder: string, scale: number): Promise<void> {
  mkdirSync(folder, { recursive: true });
  if (readdirSync(folder).length > 0) throw new Error(`${folder} is not empty.`);
  const cluster = new Cluster(await startSink(folder), DEFAULT_EXPORTS);
  // The pods are in process groups of their own, and would outlive this one.
  process.on("exit", () => cluster.remove());
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));
  await play(cluster, plan, folder, scale);
  console.log(`${now()} ${plan}: recorded in ${folder}`);
}
