// The drill's command line.

import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { check } from "./check.ts";
import { record } from "./record.ts";

const USAGE = `Usage:
  scripts/drill all DIR [--scale SHARE]                 Record DIR/faults and DIR/calm at once, and check both
  scripts/drill record faults|calm DIR [--scale SHARE]  Takes 27 or 66 minutes, or that share of them
  scripts/drill check DIR                               Judge the briefs of SITREP_BINARY`;

/** Returns the exit status. */
async function main(): Promise<number> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { scale: { type: "string", default: "1" } },
  });
  const scale = Number(values.scale);
  const [step, ...rest] = positionals;
  if (step === "check" && rest.length === 1) return (await check(resolve(rest[0]))) ? 0 : 1;
  const [plan, folder] = rest;
  if (step === "record" && rest.length === 2 && (plan === "faults" || plan === "calm") && scale > 0) {
    await record(plan, resolve(folder), scale);
    return 0;
  }
  console.error(USAGE);
  return 2;
}

// The traffic and the sink never end by themselves.
process.exit(await main());
