import { join } from "node:path";
import { startServer } from "./process.ts";
import { headersFor, type OwnTarget } from "./targets.ts";
import { cacheFolder, installPackages, requireLoopbackOnly } from "./third-party.ts";
import type { Upstream } from "./upstream.ts";

export const PORTKEY_VERSION = "1.15.2";
const DIRECTORY = cacheFolder("portkey");

export async function installPortkey(): Promise<void> {
  await installPackages(DIRECTORY, [`@portkey-ai/gateway@${PORTKEY_VERSION}`]);
}

/** It listens on every interface without a key, so it may run only where loopback is the only one. */
export async function startPortkey({ url, env }: Upstream): Promise<OwnTarget> {
  requireLoopbackOnly("Portkey");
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
