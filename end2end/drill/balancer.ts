// One address for several pods, as a Kubernetes Service is. It has no telemetry.

import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export class Balancer {
  readonly targets = new Set<string>();
  private readonly server = createServer((caller) => this.forward(caller));

  async listen(): Promise<string> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** Refuses connections from now on, as a Service without endpoints does. */
  close(): void {
    this.server.close();
  }

  private forward(caller: Socket): void {
    const target = new URL([...this.targets][Math.floor(Math.random() * this.targets.size)]);
    const pod = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    caller.setNoDelay().pipe(pod).pipe(caller);
    caller.on("error", () => pod.destroy());
    pod.on("error", () => caller.destroy());
  }
}
