import { homedir, networkInterfaces } from "node:os";
import { join } from "node:path";
import { $ } from "bun";

/** Put before a command, runs it in a network namespace of its own. */
export const LOOPBACK_ONLY = [
  "unshare",
  "--map-root-user",
  "--net",
  "sh",
  "-c",
  'ip link set lo up && exec "$@"',
  "sh",
];

export function requireLoopbackOnly(program: string): void {
  if (Object.keys(networkInterfaces()).some((name) => name !== "lo"))
    throw new Error(`${program} may run only where loopback is the only network`);
}

/** Other people's programs stay out of the project's dependencies. */
export function cacheFolder(name: string): string {
  return join(homedir(), ".cache/bedrock-gateway", name);
}

export async function installPackages(folder: string, packages: string[]): Promise<void> {
  await Bun.write(join(folder, "package.json"), "{}");
  await $`${process.execPath} add --ignore-scripts ${packages}`.cwd(folder).quiet();
}
