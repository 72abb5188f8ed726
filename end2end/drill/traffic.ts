// Customers who come at random and wait for nobody else, so that a slow shop gets no fewer requests.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Service } from "../shop/cluster.ts";
import { type Job, post, status } from "../shop/load.ts";

export interface Traffic {
  perSecond: number;
  /** One job in `slowOneIn` takes about `slowMs`. The others take about USUAL_MS. */
  slowMs: number;
  slowOneIn: number;
  failOneIn: Record<Service, number>;
}

const USUAL_MS = 20;
const PRODUCTS = 200;
const PROBE_PAUSE_MS = 10_000;

const oneIn = (times: number): boolean => Math.random() * times < 1;
/** Between half and twice as much. */
export const about = (value: number): number => Math.round(value * 2 ** (2 * Math.random() - 1));
/** Whatever fails is for the shop's own telemetry to tell. */
const ignore = (): void => {};

function visit(storefront: string, traffic: Traffic): Promise<number> {
  const job = (service: Service): Job => ({
    id: randomUUID(),
    work_ms: about(oneIn(traffic.slowOneIn) ? traffic.slowMs : USUAL_MS),
    outcome: oneIn(traffic.failOneIn[service]) ? "failure" : "success",
  });
  if (oneIn(5)) return post(`${storefront}/deliveries`, job("restock"));
  if (oneIn(2)) {
    const coupon = oneIn(2) ? "WELCOME" : undefined;
    return post(`${storefront}/checkout`, { order: job("orders"), receipt: job("mailer"), coupon });
  }
  const view = job("storefront");
  if (view.outcome === "success" && oneIn(20)) view.outcome = "not_found";
  const product = Math.floor(Math.random() * PRODUCTS);
  return status(`${storefront}/products/${product}?work_ms=${view.work_ms}&outcome=${view.outcome}`);
}

export async function keepVisiting(storefronts: string[], traffic: Traffic, until?: AbortSignal): Promise<void> {
  for (let number = 0; !until?.aborted; number++) {
    visit(storefronts[number % storefronts.length], traffic).catch(ignore);
    await sleep((-Math.log(1 - Math.random()) * 1000) / traffic.perSecond);
  }
}

/** Asks each pod whether it is live and ready, as often as a kubelet does. */
export async function keepProbing(pods: () => string[]): Promise<never> {
  const headers = { "user-agent": "kube-probe/1.34" };
  for (;;) {
    for (const pod of pods()) {
      status(`${pod}/healthz`, { headers }).catch(ignore);
      status(`${pod}/readyz`, { headers }).catch(ignore);
    }
    await sleep(PROBE_PAUSE_MS);
  }
}
