// The load generator and the health checks. The generator's log is what Sitrep's figures are held against.

import { setTimeout as sleep } from "node:timers/promises";
import type { Pod, Service, Shop } from "./cluster.ts";

/** What a service is told to do for one request or message. */
export interface Job {
  id: string;
  work_ms: number;
  outcome: "success" | "not_found" | "failure";
}

/** One request or message. The service spent at least `work_ms` on it, and the generator waited `elapsed_ms`. */
export interface Entry {
  service: Service;
  time: string;
  failed: boolean;
  work_ms: number;
  elapsed_ms: number;
}

export interface Load {
  productViews: number;
  checkouts: number;
  deliveries: number;
  /** How long one job in seven takes. The others take FAST_MS. */
  slowMs: number;
  /** Each service fails one job in so many. */
  failOneIn: Record<Service, number>;
}

const FAST_MS = 15;
const PROBE_PAUSE_MS = 100;

export async function status(url: string, init: RequestInit = {}): Promise<number> {
  const reply = await fetch(url, init);
  await reply.text();
  return reply.status;
}

export const post = (url: string, body: object): Promise<number> =>
  status(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

const jobFailed = async (worker: Pod, job: Job): Promise<boolean> =>
  (await worker.prints(new RegExp(`Job ${job.id} ended in (\\w+)`))) === "failure";

/** Plays three customers at once. Each waits for its reply and its job, so that nothing waits in a queue. */
export async function generate(shop: Shop, load: Load): Promise<Entry[]> {
  const log: Entry[] = [];
  const job = (service: Service, number: number): Job => ({
    id: `${service}-${number}`,
    work_ms: number % 7 === 3 ? load.slowMs : FAST_MS,
    outcome: number % load.failOneIn[service] === 1 ? "failure" : "success",
  });
  const record = (service: Service, started: number, work_ms: number, failed: boolean): void => {
    const elapsed_ms = performance.now() - started;
    log.push({ service, time: new Date().toISOString(), failed, work_ms, elapsed_ms });
  };

  async function viewProduct(storefront: string, number: number): Promise<void> {
    const view = job("storefront", number);
    // A 404 is the caller's mistake, and no failure.
    if (view.outcome === "success" && number % 9 === 0) view.outcome = "not_found";
    const started = performance.now();
    const code = await status(`${storefront}/products/${number}?work_ms=${view.work_ms}&outcome=${view.outcome}`);
    record("storefront", started, view.work_ms, code >= 500);
  }

  async function checkOut(storefront: string, number: number): Promise<void> {
    const order = job("orders", number);
    const receipt = job("mailer", number + 2);
    const started = performance.now();
    const code = await post(`${storefront}/checkout`, { order, receipt });
    record("storefront", started, order.work_ms, code >= 500);
    record("orders", started, order.work_ms, code === 502);
    if (code !== 201) return;
    // The receipt is queued only after the order's work.
    record("mailer", started + order.work_ms, receipt.work_ms, await jobFailed(shop.mailer, receipt));
  }

  async function deliver(storefront: string, number: number): Promise<void> {
    const delivery = job("restock", number);
    const started = performance.now();
    const code = await post(`${storefront}/deliveries`, delivery);
    record("storefront", started, 0, code >= 500);
    record("restock", started, delivery.work_ms, await jobFailed(shop.restock, delivery));
  }

  async function repeat(times: number, visit: (storefront: string, number: number) => Promise<void>): Promise<void> {
    for (let number = 0; number < times; number++) {
      await visit(shop.storefronts[number % shop.storefronts.length], number);
    }
  }

  await Promise.all([
    repeat(load.productViews, viewProduct),
    repeat(load.checkouts, checkOut),
    repeat(load.deliveries, deliver),
  ]);
  return log;
}

/** Asks each pod whether it is live and ready, as a kubelet does, so many times each. */
export async function probe(shop: Shop, rounds: number): Promise<void> {
  const headers = { "user-agent": "kube-probe/1.34" };
  const probePod = async (pod: string): Promise<void> => {
    for (let round = 0; round < rounds; round++) {
      for (const path of ["/healthz", "/readyz"]) {
        const code = await status(pod + path, { headers });
        if (code !== 200) throw new Error(`${pod}${path} answered ${code}`);
      }
      await sleep(PROBE_PAUSE_MS);
    }
  };
  await Promise.all(shop.probed.map(probePod));
}
