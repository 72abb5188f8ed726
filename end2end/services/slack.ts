// A stand-in for the methods of Slack's Web API that keep a thread, with their errors and their limit of a post a second.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

const TOKEN = "xoxb-test-only";
const CHANNEL = "C0TEST";

interface Message {
  channel: string;
  ts: string;
  thread_ts?: string;
  blocks: { text: { text: string } }[];
}

export class Slack {
  private readonly messages: Message[] = [];
  private lastPost = 0;

  /** Starts listening, and returns the settings that send notices here. */
  async start(): Promise<string> {
    const server = createServer(async (request, reply) => {
      const { pathname, searchParams } = new URL(request.url ?? "", "http://slack.test");
      const body = await text(request);
      const fields: Message = body ? JSON.parse(body) : Object.fromEntries(searchParams);
      if (pathname === "/chat.postMessage" && Date.now() - this.lastPost < 1000) {
        return reply.writeHead(429, { "retry-after": "1" }).end('{"ok":false,"error":"ratelimited"}');
      }
      const isKnown = request.headers.authorization === `Bearer ${TOKEN}`;
      reply.end(JSON.stringify(isKnown ? this.answer(pathname, fields) : { ok: false, error: "invalid_auth" }));
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return `[[notify]]\nformat = "slack"\nurl = "${url}"\ntoken = "${TOKEN}"\nchannel = "${CHANNEL}"`;
  }

  /** Returns the texts of each thread, its parent first. */
  threads(): string[][] {
    const parents = this.messages.filter((message) => !message.thread_ts);
    const thread = ({ ts }: Message): Message[] => this.messages.filter((it) => (it.thread_ts ?? it.ts) === ts);
    return parents.map((parent) => thread(parent).map((message) => message.blocks[0].text.text));
  }

  private answer(method: string, fields: Message): object {
    if (fields.channel !== CHANNEL) return { ok: false, error: "channel_not_found" };
    if (method === "/chat.postMessage") {
      this.lastPost = Date.now();
      const ts = (this.lastPost / 1000).toFixed(6);
      this.messages.push({ ...fields, ts });
      return { ok: true, channel: CHANNEL, ts };
    }
    if (method === "/chat.update") {
      const message = this.messages.find(({ ts }) => ts === fields.ts);
      if (message) message.blocks = fields.blocks;
      return message ? { ok: true } : { ok: false, error: "message_not_found" };
    }
    return { ok: true, messages: this.messages.filter((message) => message.thread_ts === fields.ts) };
  }
}
