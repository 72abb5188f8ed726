// The real Prometheus and Alertmanager, on loopback.

import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { plainTest, type Sitrep } from "./fixtures.ts";

/** Starts a Prometheus program on a loopback port that the system picks, and returns that address. */
type Launch = (program: string, flags: string[]) => Promise<string>;

export const ALERTMANAGER = spawnSync("alertmanager", ["--version"]).error ? "prometheus-alertmanager" : "alertmanager";

export const test = plainTest.extend<{ launch: Launch }>({
  launch: async ({ served }, use) => {
    const children: ChildProcess[] = [];
    await use((program, flags) => {
      const web = ["--web.listen-address=127.0.0.1:0", "--web.external-url=http://127.0.0.1"];
      const child = spawn(program, [...web, ...flags], { cwd: served.folder, stdio: ["ignore", "ignore", "pipe"] });
      children.push(child);
      return new Promise((resolve, reject) => {
        let log = "";
        child.stderr.on("data", (chunk) => {
          log += chunk;
          const address = /"Listening on".* address=(\S+)\s/.exec(log)?.[1];
          if (address) resolve(address);
        });
        child.on("error", reject).on("exit", () => reject(new Error(log)));
      });
    });
    for (const child of children) if (child.kill()) await once(child, "exit");
  },
});

/** Starts an Alertmanager that sends Sitrep one message for each service. Returns the address that takes alerts. */
export async function alertmanagerFor(served: Sitrep, launch: Launch): Promise<string> {
  const credentials = served.run("token", "create", "--role", "ingest");
  const webhook = { url: `${served.url}/api/alerts/alertmanager`, http_config: { authorization: { credentials } } };
  const route = { receiver: "sitrep", group_by: ["service"], group_wait: "0s" };
  const receivers = [{ name: "sitrep", webhook_configs: [webhook] }];
  writeFileSync(join(served.folder, "am.yml"), JSON.stringify({ route, receivers }));
  const flags = ["--config.file=am.yml", "--storage.path=am", "--cluster.listen-address="];
  return `http://${await launch(ALERTMANAGER, flags)}/api/v2/alerts`;
}
