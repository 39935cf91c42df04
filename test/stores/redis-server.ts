import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RedisClient } from "bun";
import { eventually } from "../support/harness.ts";
import { freePort } from "../support/ports.ts";

export const tempDir = () => mkdtempSync(join(tmpdir(), "gateway-data-"));

/** A Redis of its own on loopback, whose data outlasts `stop` and `start`. */
export async function startRedis(...options) {
  const port = freePort();
  const url = `redis://127.0.0.1:${port}`;
  const directory = tempDir();
  let child: Bun.Subprocess;
  const send = async (command, ...values) => {
    const client = new RedisClient(url, { autoReconnect: false });
    return client.send(command, values).finally(() => client.close());
  };
  const start = async () => {
    const settings = ["--bind", "127.0.0.1", "--port", `${port}`, "--dir", directory, "--appendonly", "yes"];
    child = Bun.spawn(["redis-server", ...settings, ...options], { stdout: "ignore" });
    await eventually(
      () =>
        send("DBSIZE").then(
          () => true,
          (error) => error.message.includes("NOAUTH"),
        ),
      15_000,
    );
  };
  const stop = async () => {
    child.kill("SIGKILL");
    await child.exited;
  };
  await start();
  return { url, send, start, stop, signal: (name) => child.kill(name), [Symbol.asyncDispose]: stop };
}
