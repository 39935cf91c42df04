import { ConfigError, GatewayError } from "../core/errors.ts";

const tooNew = (found: number, current: number): string =>
  `in format ${found}, and this gateway reads up to format ${current}`;

/** For a whole store. An empty one is in format 0. */
export function refuseNewerFormat(found: number, current: number, where: string): void {
  if (found <= current) return;
  throw new ConfigError(
    `${where} holds data ${tooNew(found, current)}. Upgrade the gateway, or restore a backup made by this version.`,
  );
}

/** For one value. During an upgrade, the client's next try may reach a replica that can read it. */
export function refuseNewerValue(found: number, current: number, what: string): void {
  if (found <= current) return;
  throw new GatewayError("server_is_overloaded", `${what} was stored ${tooNew(found, current)}.`, {
    upstream: "a newer format",
  });
}
