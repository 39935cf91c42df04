import type { ConfigFiles } from "../config/config.ts";
import type { Route } from "../config/files/capacity.ts";
import type { ModelIds } from "../core/exchange.ts";
import { isEverywhere } from "../models/geography.ts";

/** Which of the runtime's quotas a call uses. An account's own resource has one of its own. */
export function runtimeScope(
  { callId, matchId, geography }: ModelIds,
  { regions }: ConfigFiles,
): { model: string; route: Route } {
  if (geography) return { model: matchId, route: isEverywhere(regions, geography) ? "global" : "geographic" };
  const isOwnResource = callId.startsWith("arn:") && !callId.includes(":foundation-model/");
  return { model: isOwnResource ? callId : matchId, route: "in-region" };
}
