// The faults, in the order in which they come, and the right answer to each.

import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "redis";
import { PRODUCTION, type Production } from "./environments.ts";
import type { Expected } from "./recording.ts";
import { about } from "./traffic.ts";

/** A fault that has begun. */
interface Fault {
  suspect: Expected;
  end: () => Promise<unknown>;
}

const CANARY_VERSION = "1.4.1";
const STALL_MS = 800;
const BETWEEN_STALLS_MS = 1200;

async function badCanary({ cluster, redisUrl, balancer }: Production): Promise<Fault> {
  const canary = await cluster.startReplica({ ...PRODUCTION, version: CANARY_VERSION }, redisUrl, "canary");
  balancer.targets.add(canary.url);
  return {
    suspect: { kind: "service", name: "orders", words: [CANARY_VERSION, "KeyError"] },
    end: () => {
      balancer.targets.delete(canary.url);
      return canary.pod.kill("SIGTERM");
    },
  };
}

export async function stalledDatabase({ redisUrl }: { redisUrl: string }): Promise<Fault> {
  const redis = await createClient({ url: redisUrl }).connect();
  let ended = false;
  async function keepStalling(): Promise<void> {
    while (!ended) {
      const stallMs = about(STALL_MS);
      await redis.clientPause(stallMs);
      await sleep(stallMs + about(BETWEEN_STALLS_MS));
    }
    redis.destroy();
  }
  const stalling = keepStalling();
  return {
    suspect: { kind: "database", name: "redis", words: [] },
    end: () => {
      ended = true;
      return stalling;
    },
  };
}

async function hotReplica({ orders }: Production): Promise<Fault> {
  const { name, workerPid } = orders[1];
  const toggle = async (): Promise<boolean> => process.kill(workerPid, "SIGUSR2");
  await toggle();
  return { suspect: { kind: "service", name: "orders", words: [name, "CPU"] }, end: toggle };
}

async function crash({ orders, balancer }: Production): Promise<Fault> {
  balancer.close();
  await Promise.all(orders.map((replica) => replica.pod.kill("SIGKILL")));
  // It stays down, so it has to come last.
  return { suspect: { kind: "service", name: "orders", words: ["last seen"] }, end: async () => {} };
}

export const FAULTS: Record<string, (production: Production) => Promise<Fault>> = {
  "bad-canary": badCanary,
  "stalled-database": stalledDatabase,
  "hot-replica": hotReplica,
  crash,
};
