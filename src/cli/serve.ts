import { standardOutput } from "../core/log.ts";
import type { Gateway } from "../gateway.ts";
import { WORKER_VARIABLE } from "../workers/protocol.ts";

/** What Bun reads only at launch. The operator's own values win. */
export const LAUNCH_VARIABLES = {
  // Bun silently queues the 257th open `fetch`.
  BUN_CONFIG_MAX_HTTP_REQUESTS: "65535",
  // Freed memory goes back to the system after these milliseconds. After the usual 100, a busy gateway gives back much
  // that it needs again at once, and the page faults are a tenth of a long request's CPU.
  MIMALLOC_PURGE_DELAY: "3000",
  MIMALLOC_PURGE_HOLES_MIN_INTERVAL: "3000",
};
/** A log collector that has stalled must not keep the process alive. */
const LAST_LINES_MS = 5000;

function ownCommand(): string[] {
  // A compiled binary supplies its own script and runtime flags.
  const script = Bun.isStandaloneExecutable ? [] : [...process.execArgv, Bun.main];
  return [process.execPath, ...script, ...process.argv.slice(2)];
}

function relaunchOnce(): void {
  const missing = Object.entries(LAUNCH_VARIABLES).filter(([name]) => !process.env[name]);
  if (missing.length === 0) return;
  process.execve?.(process.execPath, ownCommand(), { ...process.env, ...Object.fromEntries(missing) });
}

export async function serve(): Promise<void> {
  relaunchOnce();
  const starting = start();
  obeySignals(starting);
  await starting;
}

/** Each role loads only its own code: a supervisor holds no gateway. */
async function start(): Promise<Gateway> {
  const { env } = process;
  const logOutput = standardOutput();
  if (env[WORKER_VARIABLE]) return (await import("../workers/worker.ts")).startWorker(logOutput);
  const count = (await import("../workers/worker-count.ts")).configuredWorkers(env);
  if (count === 1) return (await import("../gateway.ts")).startGateway({ env: { ...env, WORKERS: "1" }, logOutput });
  return (await import("../workers/supervisor.ts")).startSupervisor(count, { command: ownCommand(), env, logOutput });
}

/** A signal that arrives while the gateway is starting takes effect once it has started. */
export function obeySignals(starting: Gateway | Promise<Gateway>): void {
  // A failed start is the caller's to report.
  const whenStarted = (act: (gateway: Gateway) => unknown): void => void Promise.resolve(starting).then(act, () => {});
  let stopping = false;
  const stop = (announce: boolean): void => {
    if (stopping) return;
    stopping = true;
    whenStarted(async (gateway) => {
      await gateway.stop({ announce });
      const exit = (): never => process.exit(0);
      // Bun calls back an empty write at once; only `end` waits for what is queued.
      process.stdout.end(exit);
      setTimeout(exit, LAST_LINES_MS);
    });
  };
  process.on("SIGTERM", () => stop(true));
  process.on("SIGINT", () => stop(false));
  process.on("SIGHUP", () => whenStarted((gateway) => gateway.reload()));
  whenStarted((gateway) => process.on("exit", () => gateway.log.flush()));
}
