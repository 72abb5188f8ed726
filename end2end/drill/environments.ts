// The drill's two environments, each under its traffic.

import type { Cluster, Deployment, Replica } from "../shop/cluster.ts";
import { Balancer } from "./balancer.ts";
import { keepProbing, keepVisiting, type Traffic } from "./traffic.ts";

export const PRODUCTION = {
  environment: "production",
  version: "1.4.0",
  storefronts: 2,
  orderReplicas: 3,
  perSecond: 5,
  slowMs: 150,
  slowOneIn: 50,
  failOneIn: { storefront: 200, orders: 200, mailer: 100, restock: 100 },
};
// Newer, busier, slower and failing more: mixed in, it would be a suspect at any time.
export const STAGING: Deployment & Traffic = {
  environment: "staging",
  version: "1.5.0-rc.1",
  storefronts: 1,
  orderWorkers: 2,
  perSecond: 6,
  slowMs: 550,
  slowOneIn: 7,
  failOneIn: { storefront: 25, orders: 20, mailer: 10, restock: 8 },
};

/** What a fault can reach. */
export interface Production {
  cluster: Cluster;
  redisUrl: string;
  orders: Replica[];
  balancer: Balancer;
}

export async function runProduction(cluster: Cluster): Promise<Production> {
  const redisUrl = await cluster.startRedis();
  const orders = await Promise.all(
    Array.from({ length: PRODUCTION.orderReplicas }, () => cluster.startReplica(PRODUCTION, redisUrl, "replica")),
  );
  const balancer = new Balancer();
  for (const replica of orders) balancer.targets.add(replica.url);
  const shop = await cluster.deployAllButOrders(PRODUCTION, redisUrl, await balancer.listen());
  keepVisiting(shop.storefronts, PRODUCTION);
  keepProbing(() => [...shop.probed, ...balancer.targets]);
  return { cluster, redisUrl, orders, balancer };
}

export async function runStaging(cluster: Cluster): Promise<void> {
  const shop = await cluster.deploy(STAGING);
  keepVisiting(shop.storefronts, STAGING);
  keepProbing(() => shop.probed);
}
