import { LAUNCH_VARIABLES } from "../../src/cli/serve.ts";
import { installPortkey } from "./portkey.ts";
import { LOOPBACK_ONLY } from "./third-party.ts";
import { procField } from "./usage.ts";

const MORE_DESCRIPTORS = ["prlimit", "--nofile=32768"];

function allowedCores(): string[] {
  return procField(process.pid, "status", "Cpus_allowed_list")
    .split(",")
    .flatMap((range) => {
      const [first = 0, last = first] = range.split("-").map(Number);
      return Array.from({ length: last - first + 1 }, (_, at) => String(first + at));
    });
}

const succeeds = (wrapper: string[]): boolean => Bun.spawnSync(["env", ...wrapper, "true"]).success;

/** Launches this process again, once, with what can be set only at launch: its core, its limits and its network. */
export async function relaunch(withPortkey: boolean): Promise<void> {
  if (process.env.BENCH_SERVER_CORE !== undefined) return;
  if (withPortkey) await installPortkey();
  const cores = Bun.which("taskset") ? allowedCores() : [];
  const [loadCore, serverCore] = cores.slice(-2);
  const command = [
    "env",
    ...(serverCore ? ["taskset", "-c", `${loadCore}`] : []),
    ...(succeeds(MORE_DESCRIPTORS) ? MORE_DESCRIPTORS : []),
    ...(withPortkey ? LOOPBACK_ONLY : []),
    ...process.argv,
  ];
  const env = { ...process.env, ...LAUNCH_VARIABLES, NO_PROXY: "127.0.0.1", BENCH_SERVER_CORE: serverCore ?? "" };
  process.execve?.("/usr/bin/env", command, env);
}
