import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RedisClient } from "bun";
import { eventually } from "../support/harness.ts";

/** Tests that need a program are skipped without it, except in CI. */
export function program(name) {
  const path = Bun.which(name);
  if (!path && process.env.CI === "true") throw new Error(`${name} is not on PATH, and CI must not skip its tests`);
  return path;
}

export const hasRedis = Boolean(program("redis-server"));

export const tempDir = () => mkdtempSync(join(tmpdir(), "gateway-data-"));

export function freePort() {
  using server = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  return server.port;
}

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
