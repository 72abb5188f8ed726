// An OTLP/HTTP receiver that only writes down what it gets.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { appendExport } from "./recording.ts";

/** Returns its address. It runs until the process ends. */
export async function startSink(folder: string): Promise<string> {
  const server = createServer((request, reply) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      appendExport(folder, { arrivedMs: Date.now(), path: request.url ?? "", body: Buffer.concat(chunks) });
      reply.writeHead(200, { "content-type": "application/x-protobuf" }).end();
    });
  });
  // Node's five seconds would race with the SDKs' exports, which are as far apart.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
