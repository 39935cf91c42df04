import { join, resolve } from "node:path";
import { startSimulator } from "../../src/simulator/index.ts";
import { API_KEY, configDir, eventually } from "./harness.ts";

/** The binary when GATEWAY_BINARY names one, else the source. */
export const COMMAND = process.env.GATEWAY_BINARY
  ? [resolve(process.env.GATEWAY_BINARY)]
  : [process.execPath, join(import.meta.dir, "../../src/main.ts")];

/** For a test that starts processes, on a machine that may be loaded. */
export const PROCESS_TIMEOUT_MS = 60_000;

/** A child has only these and what its test gives it, so it can reach nothing but loopback. */
const BASE_ENV = {
  PATH: process.env.PATH,
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  AWS_ENDPOINT_URL: "http://127.0.0.1:9",
  BIND_ADDR: "127.0.0.1",
  PORT: "0",
};

/** Starts the command line in an empty folder. `stdout` and `stderr` grow as it writes. Works with `await using`. */
export function spawnCli(args, { env = {}, cwd = configDir({}), command = COMMAND, stdin = undefined } = {}) {
  const child = Bun.spawn([...command, ...args], {
    cwd,
    env: { ...BASE_ENV, ...env },
    stdin: stdin === undefined ? "ignore" : Buffer.from(stdin),
    stdout: "pipe",
    stderr: "pipe",
  });
  const collect = async (name) => {
    for await (const text of child[name].pipeThrough(new TextDecoderStream())) cli[name] += text;
  };
  const cli = {
    pid: child.pid,
    cwd,
    stdout: "",
    stderr: "",
    /** The exit code, once all output has been read. */
    exited: undefined,
    kill: (signal = "SIGTERM") => child.kill(signal),
    /** Waits for `read` to give something, and fails with the output if the process ends first. */
    until: (read) =>
      eventually(() => {
        const value = read();
        if (!value && hasEnded) throw new Error(`The process ended early:\n${cli.stdout}${cli.stderr}`);
        return value;
      }, PROCESS_TIMEOUT_MS),
    async [Symbol.asyncDispose]() {
      child.kill("SIGINT");
      const force = setTimeout(() => child.kill("SIGKILL"), 3000);
      await child.exited;
      clearTimeout(force);
    },
  };
  let hasEnded = false;
  cli.exited = Promise.all([child.exited, collect("stdout"), collect("stderr")]).then(([code]) => {
    hasEnded = true;
    return code;
  });
  return cli;
}

/** Runs a command that ends by itself. */
export async function runCli(args, options = {}) {
  const cli = spawnCli(args, options);
  const code = await cli.exited;
  return { code, stdout: cli.stdout, stderr: cli.stderr };
}

/**
 * A gateway in a process of its own, on a free port. It calls `sim`, or else a simulator that ends with it.
 * `files` become CONFIG_DIR. Works with `await using`.
 */
export async function startProcess({ env = {}, files = undefined, sim = undefined, args = [], ...options } = {}) {
  const upstream = sim ?? startSimulator();
  const directory = files && configDir(files);
  const cli = spawnCli(args, {
    ...options,
    env: { ...upstream.env, API_KEY, SHUTDOWN_DELAY_SECS: "0", CONFIG_DIR: directory, ...env },
  });
  const endProcess = cli[Symbol.asyncDispose];
  const stop = async () => {
    await endProcess();
    if (!sim) await upstream.stop();
  };
  /** The whole log lines so far, parsed; only those with `message`, if given. */
  const logs = (message = undefined) =>
    cli.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter((line) => !message || line.message === message);
  const logged = (message) => cli.until(() => logs(message)[0]);
  const { url } = await logged("listening").catch(async (error) => {
    await stop();
    throw error;
  });
  const request = (path, init = {}) =>
    fetch(url + path, { ...init, headers: { authorization: `Bearer ${API_KEY}`, ...init.headers } });
  const post = (path, body, init = {}) => request(path, { method: "POST", body: JSON.stringify(body), ...init });
  return Object.assign(cli, {
    sim: upstream,
    url,
    directory,
    logs,
    logged,
    request,
    post,
    stop,
    [Symbol.asyncDispose]: stop,
  });
}
