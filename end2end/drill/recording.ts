// The files of a recording.

import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** Each request's body after four bytes of length, as the Collector's file exporter writes and `sitrep import` reads. */
export const TELEMETRY = "telemetry.binpb";
/** A line for each of those requests. */
const ARRIVALS = "arrivals.jsonl";
const LABELS = "labels.json";
const PREFIX_BYTES = 4;

export const MINUTE_MS = 60_000;

/** One OTLP request. */
export interface Export {
  arrivedMs: number;
  path: string;
  body: Buffer;
}

/** What the first suspect must be. */
export interface Expected {
  kind: "service" | "database";
  /** A database's name only has to include this. */
  name: string;
  words: string[];
}

export interface Label {
  name: string;
  start: string;
  end: string;
  declare_on: string;
  suspect: Expected;
}

export interface Labels {
  plan: "faults" | "calm";
  /** The share of their full length that the periods had. */
  scale: number;
  start: string;
  /** The end of the calm that every recording starts with. */
  baseline_end: string;
  /** Words that only staging's telemetry has. */
  staging_words: string[];
  faults: Label[];
}

export function framed(body: Buffer): Buffer {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(body.length);
  return Buffer.concat([prefix, body]);
}

export function appendExport(folder: string, { arrivedMs, path, body }: Export): void {
  // The body goes first, so that a recording can be read while it grows.
  appendFileSync(join(folder, TELEMETRY), framed(body));
  appendFileSync(join(folder, ARRIVALS), `${JSON.stringify({ time: new Date(arrivedMs), path })}\n`);
}

export function readExports(folder: string): Export[] {
  const lines = readFileSync(join(folder, ARRIVALS), "utf8").split("\n").slice(0, -1);
  const bodies = readFileSync(join(folder, TELEMETRY));
  let end = 0;
  return lines.map((line) => {
    const { time, path } = JSON.parse(line);
    const start = end + PREFIX_BYTES;
    end = start + bodies.readUInt32BE(end);
    return { arrivedMs: Date.parse(time), path, body: bodies.subarray(start, end) };
  });
}

export const writeLabels = (folder: string, labels: Labels): void =>
  writeFileSync(join(folder, LABELS), `${JSON.stringify(labels, null, 2)}\n`);

export const readLabels = (folder: string): Labels => JSON.parse(readFileSync(join(folder, LABELS), "utf8"));
