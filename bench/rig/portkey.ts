import { homedir, networkInterfaces } from "node:os";
import { join } from "node:path";
import { $ } from "bun";
import { startServer } from "./process.ts";
import { headersFor, type OwnTarget } from "./targets.ts";
import type { Upstream } from "./upstream.ts";

export const PORTKEY_VERSION = "1.15.2";
const DIRECTORY = join(homedir(), ".cache/bedrock-gateway/portkey");

export async function installPortkey(): Promise<void> {
  await Bun.write(join(DIRECTORY, "package.json"), "{}");
  await $`${process.execPath} add --ignore-scripts @portkey-ai/gateway@${PORTKEY_VERSION}`.cwd(DIRECTORY).quiet();
}

/** It listens on every interface without a key, so it may run only where loopback is the only one. */
export async function startPortkey({ url, env }: Upstream): Promise<OwnTarget> {
  if (Object.keys(networkInterfaces()).some((name) => name !== "lo"))
    throw new Error("Portkey would be reachable from outside");
  const script = join(DIRECTORY, "node_modules/@portkey-ai/gateway/build/start-server.js");
  const server = await startServer((port) => [process.execPath, script, `--port=${port}`, "--headless"], {});
  const headers = {
    ...headersFor("unused"),
    "x-portkey-provider": "bedrock",
    "x-portkey-custom-host": url,
    "x-portkey-aws-access-key-id": `${env.AWS_ACCESS_KEY_ID}`,
    "x-portkey-aws-secret-access-key": `${env.AWS_SECRET_ACCESS_KEY}`,
    "x-portkey-aws-region": `${env.AWS_REGION}`,
  };
  return { ...server, name: "Portkey", headers };
}
