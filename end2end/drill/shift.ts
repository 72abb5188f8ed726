// Moves the timestamps in an OTLP request. Each is eight bytes wide, so it can be changed where it stands.

import type { Export } from "./recording.ts";

/** The fields of a protobuf message, by number, that are a time or lead to one. */
interface Times {
  [field: number]: Times | "time";
}

const SPAN: Times = { 7: "time", 8: "time", 11: { 1: "time" } };
const LOG: Times = { 1: "time", 11: "time" };
const EXEMPLAR: Times = { 2: "time" };
const POINT: Times = { 2: "time", 3: "time" };
const METRIC: Times = {
  5: { 1: { ...POINT, 5: EXEMPLAR } }, // Gauge
  7: { 1: { ...POINT, 5: EXEMPLAR } }, // Sum
  9: { 1: { ...POINT, 8: EXEMPLAR } }, // Histogram
  10: { 1: { ...POINT, 11: EXEMPLAR } }, // Exponential histogram
  11: { 1: POINT }, // Summary
};
/** A request has resources, which have scopes, which have records. */
const request = (record: Times): Times => ({ 1: { 2: { 2: record } } });
const REQUESTS: Record<string, Times> = {
  "/v1/traces": request(SPAN),
  "/v1/logs": request(LOG),
  "/v1/metrics": request(METRIC),
};

const WIRE = { varint: 0, fixed64: 1, delimited: 2, fixed32: 5 };

function shiftInPlace(message: Buffer, times: Times, nanoseconds: bigint): void {
  let at = 0;
  function varint(): number {
    let value = 0;
    for (let weight = 1; ; weight *= 128) {
      const byte = message.readUInt8(at++);
      value += (byte % 128) * weight;
      if (byte < 128) return value;
    }
  }
  const take = (length: number): Buffer => {
    at += length;
    return message.subarray(at - length, at);
  };

  while (at < message.length) {
    const tag = varint();
    const [field, wire] = [times[tag >> 3], tag & 7];
    if (wire === WIRE.varint) {
      varint();
    } else if (wire === WIRE.fixed32) {
      take(4);
    } else if (wire === WIRE.fixed64) {
      const bytes = take(8);
      const value = bytes.readBigUInt64LE();
      // Zero says that there is no such time.
      if (field === "time" && value !== 0n) bytes.writeBigUInt64LE(value + nanoseconds);
    } else if (wire === WIRE.delimited) {
      const bytes = take(varint());
      if (typeof field === "object") shiftInPlace(bytes, field, nanoseconds);
    } else {
      throw new Error(`The recording has a field of wire type ${wire}.`);
    }
  }
}

export function shifted({ arrivedMs, path, body }: Export, milliseconds: number): Export {
  const copy = Buffer.from(body);
  shiftInPlace(copy, REQUESTS[path], BigInt(milliseconds) * 1_000_000n);
  return { arrivedMs: arrivedMs + milliseconds, path, body: copy };
}
