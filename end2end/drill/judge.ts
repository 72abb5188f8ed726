// Says what is wrong with a brief. An empty list means that it is right.

import type { Json } from "../tests/fixtures.ts";
import type { Expected, Export } from "./recording.ts";

const ENDED = /\b(ended|recovered)\b/i;
const TRACE_ID = /\b[0-9a-f]{32}\b/g;

/** A word may also start a sentence. Other case counts, or a link to `process.cpu.time` would pass for "CPU". */
const says = (text: string, word: string): boolean =>
  text.includes(word) || text.includes(word[0].toUpperCase() + word.slice(1));

export function wrongSuspects(brief: Json, { kind, name, words }: Expected): string[] {
  const [first, ...others]: Json[] = brief.suspects ?? [];
  if (!first) return ["no suspect"];
  const wrong: string[] = [];
  const named = kind === "database" ? first.service.includes(name) : first.service === name;
  if (!named) wrong.push(`names ${first.service}, not ${name}`);
  if (first.kind !== kind) wrong.push(`kind is ${first.kind}, not ${kind}`);
  for (const word of words) {
    if (!says(JSON.stringify(first), word)) wrong.push(`does not say "${word}"`);
  }
  for (const other of others) {
    if (!ENDED.test(other.summary)) wrong.push(`also suspects ${other.service}, and not as ended`);
  }
  return wrong;
}

export function falseAlarms(brief: Json): string[] {
  if (brief.verdict === "suspect_found") return ["false alarm"];
  // An empty store raises no alarm either.
  return brief.verdict === "no_data" ? ["found no data"] : [];
}

export function stagingCitations(brief: Json, stagingWords: string[], exports: Export[]): string[] {
  const text = JSON.stringify(brief);
  const staging = exports.filter(({ body }) => stagingWords.every((word) => body.includes(word)));
  const traces = [...new Set(text.match(TRACE_ID))].filter((id) =>
    staging.some(({ body }) => body.includes(id, "hex")),
  );
  return [...stagingWords.filter((word) => text.includes(word)), ...traces].map((cited) => `cites staging (${cited})`);
}
