import { mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface Server extends AsyncDisposable {
  url: string;
  pid: number;
  /** From the spawn to the first HTTP reply. */
  readyMs: number;
}

const START_TIMEOUT_MS = 30_000;
const STOP_TIMEOUT_MS = 10_000;

/** Removed when the benchmark exits. */
export function scratchDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), "gateway-bench-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

function freePort(): number {
  using listener = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data(): void {} } });
  return listener.port;
}

/** Runs a server on the measured core, with an empty home, no variables but `env`, and its output in a file. */
export async function startServer(command: (port: number) => string[], env: Record<string, string>): Promise<Server> {
  const port = freePort();
  const url = `http://127.0.0.1:${port}`;
  const home = scratchDirectory();
  const log = openSync(join(home, "log"), "a");
  const core = process.env.BENCH_SERVER_CORE;
  const startedAt = performance.now();
  const child = Bun.spawn([...(core ? ["taskset", "-c", core] : []), ...command(port)], {
    cwd: home,
    env: { PATH: process.env.PATH, HOME: home, PORT: String(port), DO_NOT_TRACK: "1", ...env },
    stdio: ["ignore", log, log],
  });
  const kill = (): void => child.kill("SIGKILL");
  process.on("exit", kill);
  while (!(await fetch(`${url}/health`, { keepalive: false }).catch(() => undefined))) {
    if (child.exitCode !== null || performance.now() - startedAt > START_TIMEOUT_MS) {
      throw new Error(`${command(port).join(" ")} did not start:\n${readFileSync(join(home, "log"), "utf8")}`);
    }
    await Bun.sleep(1);
  }
  return {
    url,
    pid: child.pid,
    readyMs: performance.now() - startedAt,
    async [Symbol.asyncDispose](): Promise<void> {
      child.kill("SIGINT");
      const timer = setTimeout(kill, STOP_TIMEOUT_MS);
      await child.exited;
      clearTimeout(timer);
      rmSync(home, { recursive: true });
    },
  };
}
