// Holds the briefs of SITREP_BINARY against a recording's labels, and leaves each of them in the recording's `answers`.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Json, Sitrep } from "../tests/fixtures.ts";
import { falseAlarms, stagingCitations, wrongSuspects } from "./judge.ts";
import { framed, type Labels, MINUTE_MS, readExports, readLabels, TELEMETRY } from "./recording.ts";
import { incidentAt } from "./replay.ts";

/** Two and a half of a fault's three minutes. */
const SHARE_OF_FAULT = 5 / 6;
const SLICE_MINUTES = [5, 15];

interface Answer {
  name: string;
  brief: Json;
  wrong: string[];
}

const iso = (ms: number): string => new Date(ms).toISOString();

function keep(folder: string, name: string, content: string | Buffer): void {
  mkdirSync(join(folder, "answers"), { recursive: true });
  writeFileSync(join(folder, "answers", name), content);
}

async function* faultAnswers(folder: string, labels: Labels): AsyncGenerator<Answer> {
  const recorded = readExports(folder);
  for (const { name, start, end, declare_on, suspect } of labels.faults) {
    const askedMs = Math.round(Date.parse(start) + SHARE_OF_FAULT * (Date.parse(end) - Date.parse(start)));
    const exports = recorded.filter(({ arrivedMs }) => arrivedMs <= askedMs);
    const { incident, shiftMs } = await incidentAt(exports, askedMs, declare_on);
    // At its recorded times, for `sitrep import` and `sitrep explain`.
    keep(folder, `${name}.binpb`, Buffer.concat(exports.map(({ body }) => framed(body))));
    keep(folder, `${name}.json`, JSON.stringify({ asked_at: iso(askedMs), shift_ms: shiftMs, incident }, null, 2));
    const { brief } = incident;
    const wrong = [...wrongSuspects(brief, suspect), ...stagingCitations(brief, labels.staging_words, exports)];
    yield { name: `${name} at ${iso(askedMs)}`, brief, wrong };
  }
}

async function* calmAnswers(folder: string, labels: Labels): AsyncGenerator<Answer> {
  const exports = readExports(folder);
  // The last export comes a little before the recording ends.
  const endMs = exports[exports.length - 1].arrivedMs + 5_000;
  const sitrep = new Sitrep();
  try {
    sitrep.run("import", join(folder, TELEMETRY));
    for (const minutes of SLICE_MINUTES) {
      const lengthMs = Math.round(minutes * labels.scale * MINUTE_MS);
      for (let fromMs = Date.parse(labels.baseline_end); fromMs + lengthMs <= endMs; fromMs += lengthMs) {
        const [from, to] = [iso(fromMs), iso(fromMs + lengthMs)];
        const printed = sitrep.run("explain", "--json", "--from", from, "--to", to);
        keep(folder, `calm-${minutes}m-${from.replaceAll(":", "")}.json`, printed);
        const brief = JSON.parse(printed);
        const wrong = [...falseAlarms(brief), ...stagingCitations(brief, labels.staging_words, exports)];
        yield { name: `calm from ${from} to ${to}`, brief, wrong };
      }
    }
  } finally {
    await sitrep.remove();
  }
}

/** Prints a line for each answer, and returns whether all are right. */
export async function check(folder: string): Promise<boolean> {
  const labels = readLabels(folder);
  const answers = labels.plan === "faults" ? faultAnswers(folder, labels) : calmAnswers(folder, labels);
  let [right, total] = [0, 0];
  for await (const { name, brief, wrong } of answers) {
    const said = brief.suspects?.[0]?.summary ?? brief.verdict;
    console.log(
      wrong.length === 0 ? `right  ${name}: ${said}` : `WRONG  ${name}: ${wrong.join("; ")}. It said: ${said}`,
    );
    total++;
    if (wrong.length === 0) right++;
  }
  console.log(`${right} of ${total} answers are right.`);
  return total > 0 && right === total;
}
