import { type Gateway, startGateway } from "../gateway.ts";
import { standardOutput } from "../telemetry/log.ts";

const FETCH_LIMIT = "BUN_CONFIG_MAX_HTTP_REQUESTS";

/** Bun silently queues the 257th open `fetch`, and reads the higher limit only at launch. So launch again, once. */
function liftFetchLimit(): void {
  if (process.env[FETCH_LIMIT]) return;
  // A compiled binary supplies its own script and runtime flags.
  const script = Bun.isStandaloneExecutable ? [] : [...process.execArgv, Bun.main];
  process.execve?.(process.execPath, [process.execPath, ...script, ...process.argv.slice(2)], {
    ...process.env,
    [FETCH_LIMIT]: "65535",
  });
}

export async function serve(): Promise<void> {
  liftFetchLimit();
  obeySignals(await startGateway({ env: process.env, logOutput: standardOutput() }));
}

export function obeySignals(gateway: Gateway): void {
  let stopping = false;
  const stop = (announce: boolean): void => {
    if (stopping) return;
    stopping = true;
    gateway.stop({ announce }).then(() => process.stdout.write("", () => process.exit(0)));
  };
  process.on("SIGTERM", () => stop(true));
  process.on("SIGINT", () => stop(false));
  process.on("SIGHUP", () => gateway.reload());
  process.on("exit", () => gateway.log.flush());
}
