// Runs the shop's processes on loopback, each under stock auto-instrumentation, as pods of one environment.

import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const SERVICES = ["storefront", "orders", "mailer", "restock"] as const;
export type Service = (typeof SERVICES)[number];

export interface Release {
  environment: string;
  version: string;
}

export interface Deployment extends Release {
  storefronts: number;
  /** How many processes gunicorn forks for `orders`. */
  orderWorkers: number;
}

const venv = (program: string): string => join(import.meta.dirname, ".venv/bin", program);
const NODE = [process.execPath, "--require", "@opentelemetry/auto-instrumentations-node/register"];
const PYTHON = venv("opentelemetry-instrument");
const GUNICORN = [venv("gunicorn"), "--bind=127.0.0.1:0", "--no-control-socket", "--timeout=0"];
const NODE_PORT = /^Listening at: .*"port":(\d+)/m;
const GUNICORN_PORT = /Listening at: http:\/\/127.0.0.1:(\d+)/;
/** The default of a minute would make a test take several. */
const QUICK_EXPORTS = { OTEL_METRIC_EXPORT_INTERVAL: "5000", OTEL_METRIC_EXPORT_TIMEOUT: "5000" };

/** A process, and all that it has printed. */
export class Pod {
  private printed = "";
  private ended = false;
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private readonly child: ChildProcess;

  constructor([program, ...flags]: string[], env: NodeJS.ProcessEnv) {
    // A group of its own, so that forked workers end with it.
    const child = spawn(program, flags, { cwd: import.meta.dirname, env, detached: true });
    const add = (line: string): void => {
      this.printed += `${line}\n`;
      this.changes.emit("change");
    };
    createInterface(child.stdout).on("line", add);
    createInterface(child.stderr).on("line", add);
    child.on("error", (error) => add(error.message));
    child.on("close", (status) => {
      this.ended = true;
      add(`${flags.join(" ")} ended with status ${status}.`);
    });
    this.child = child;
  }

  /** Waits until it prints this, and returns the pattern's group. */
  async prints(pattern: RegExp): Promise<string> {
    for (;;) {
      const found = pattern.exec(this.printed);
      if (found) return found[1];
      if (this.ended) throw new Error(`${pattern} is not in: ${this.printed}`);
      await once(this.changes, "change");
    }
  }

  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    if (this.ended || !this.child.pid) return;
    process.kill(-this.child.pid, signal);
    await once(this.child, "close");
  }
}

/** The addresses and workers of one running environment. */
export interface Shop {
  storefronts: string[];
  probed: string[];
  mailer: Pod;
  restock: Pod;
}

/** A pod of `orders` that serves from one process. */
export interface Replica {
  name: string;
  url: string;
  pod: Pod;
  workerPid: number;
}

const address = async (pod: Pod, port: RegExp): Promise<string> => `http://127.0.0.1:${await pod.prints(port)}`;

/** Redis cannot pick a port by itself. */
async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export class Cluster {
  private readonly pods: Pod[] = [];
  private readonly otlpEndpoint: string;
  private readonly exportSettings: NodeJS.ProcessEnv;

  constructor(otlpEndpoint: string, exportSettings: NodeJS.ProcessEnv = QUICK_EXPORTS) {
    this.otlpEndpoint = otlpEndpoint;
    this.exportSettings = exportSettings;
  }

  async deploy(deployment: Deployment): Promise<Shop> {
    const REDIS_URL = await this.startRedis();
    const command = [PYTHON, ...GUNICORN, `--workers=${deployment.orderWorkers}`, "orders:app"];
    const orders = this.start(command, { ...this.telemetrySettings("orders", deployment), REDIS_URL });
    const ordersUrl = await address(orders, GUNICORN_PORT);
    const shop = await this.deployAllButOrders(deployment, REDIS_URL, ordersUrl);
    return { ...shop, probed: [...shop.probed, ordersUrl] };
  }

  async deployAllButOrders(
    deployment: Omit<Deployment, "orderWorkers">,
    REDIS_URL: string,
    ORDERS_URL: string,
  ): Promise<Shop> {
    const start = (service: Service, command: string[], env: NodeJS.ProcessEnv = {}): Pod =>
      this.start(command, { ...this.telemetrySettings(service, deployment), REDIS_URL, ...env });

    const celery = [venv("celery"), "--app=mailer", "worker", "--concurrency=2", "--loglevel=info"];
    const mailer = start("mailer", [PYTHON, ...celery]);
    const restock = start("restock", [...NODE, "restock.cts"]);
    const replicas = Array.from({ length: deployment.storefronts }, () =>
      start("storefront", [...NODE, "storefront.cts"], { ORDERS_URL }),
    );
    const storefronts = await Promise.all(replicas.map((pod) => address(pod, NODE_PORT)));
    await mailer.prints(/(Waiting) for jobs/);
    return { storefronts, probed: [...storefronts, await address(restock, NODE_PORT)], mailer, restock };
  }

  async startReplica(release: Release, REDIS_URL: string, module: "replica" | "canary"): Promise<Replica> {
    const name = this.nextPodName("orders");
    // Without keep-alive, whatever balances connections balances requests.
    const command = [...GUNICORN, "--threads=8", "--keep-alive=0", `${module}:app`];
    const pod = this.start(command, { ...this.telemetrySettings("orders", release), REDIS_URL });
    const workerPid = Number(await pod.prints(/Process (\d+) takes orders/));
    return { name, url: await address(pod, GUNICORN_PORT), pod, workerPid };
  }

  async startRedis(): Promise<string> {
    const port = await freePort();
    const redis = this.start(["redis-server", "--bind", "127.0.0.1", "--port", String(port), "--save", ""], {});
    await redis.prints(/(Ready) to accept connections/);
    return `redis://127.0.0.1:${port}`;
  }

  async remove(): Promise<void> {
    await Promise.all(this.pods.map((pod) => pod.kill()));
  }

  private start(command: string[], env: NodeJS.ProcessEnv): Pod {
    const pod = new Pod(command, { PATH: process.env.PATH, ...env });
    this.pods.push(pod);
    return pod;
  }

  private nextPodName(service: Service): string {
    return `${service}-${this.pods.length}`;
  }

  private telemetrySettings(service: Service, { environment, version }: Release): NodeJS.ProcessEnv {
    const resource = [
      `service.version=${version}`,
      `deployment.environment.name=${environment}`,
      `k8s.namespace.name=shop-${environment}`,
      `k8s.deployment.name=${service}`,
      `k8s.pod.name=${this.nextPodName(service)}`,
    ];
    return {
      OTEL_SERVICE_NAME: service,
      OTEL_RESOURCE_ATTRIBUTES: resource.join(","),
      OTEL_EXPORTER_OTLP_ENDPOINT: this.otlpEndpoint,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/protobuf",
      ...this.exportSettings,
      // Only local detectors. Node's default ones call the clouds' metadata addresses.
      OTEL_NODE_RESOURCE_DETECTORS: "env,host,os,process",
      OTEL_EXPERIMENTAL_RESOURCE_DETECTORS: "otel,host,os,process",
    };
  }
}
