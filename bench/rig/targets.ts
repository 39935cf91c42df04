import { join } from "node:path";
import { LAUNCH_VARIABLES } from "../../src/cli/serve.ts";
import { type Server, startServer } from "./process.ts";

export const ROOT = join(import.meta.dir, "../..");
export const RESULTS = join(ROOT, "bench/results");
export const BINARY = join(ROOT, "dist/bedrock-gateway");
const API_KEY = "bench-key";

/** Something to send load to. */
export interface Target extends Pick<Server, "url" | "pid"> {
  name: string;
  headers: Record<string, string>;
  /** Its replies are the upstream's own bytes. */
  verbatim?: boolean;
}

export type OwnTarget = Target & Server;

export function headersFor(key: string): Record<string, string> {
  return { authorization: `Bearer ${key}`, "content-type": "application/json" };
}

export interface GatewayOptions {
  binary?: boolean;
  /** Names the CPU profile that is written when the gateway stops. */
  profile?: string;
}

/** The gateway, with default settings apart from `env`. */
export async function startGateway(
  env: Record<string, string>,
  { binary, profile }: GatewayOptions = {},
): Promise<OwnTarget> {
  const profiling = profile
    ? ["--cpu-prof", "--cpu-prof-md", `--cpu-prof-dir=${RESULTS}`, `--cpu-prof-name=${profile}`]
    : [];
  const command = binary ? [BINARY] : [process.execPath, ...profiling, join(ROOT, "src/main.ts")];
  const server = await startServer(() => command, { API_KEY, BIND_ADDR: "127.0.0.1", ...env });
  return { ...server, name: "gateway", headers: headersFor(API_KEY) };
}

export async function startRelay(upstreamUrl: string, env: Record<string, string> = {}): Promise<OwnTarget> {
  const command = [process.execPath, join(import.meta.dir, "relay.ts")];
  const server = await startServer(() => command, { UPSTREAM_URL: upstreamUrl, ...LAUNCH_VARIABLES, ...env });
  return { ...server, name: "relay", headers: headersFor(API_KEY), verbatim: true };
}

export async function buildBinary(): Promise<void> {
  await Bun.$`${process.execPath} run build`.cwd(ROOT).quiet();
}
