import { isBlank } from "../conversation/repair/context.ts";
import type { Model } from "../models/model.ts";

/** Splits stop sequences into those that Bedrock applies and those that the gateway must. Blank ones are refused. */
export function splitStopSequences(stops: string[] = [], model: Model): { remote?: string[]; local?: string[] } {
  if (stops.length === 0) return {};
  const refusesAll = model.capabilities.has("no_stop_sequences");
  return Object.groupBy(new Set(stops.filter(Boolean)), (stop) => (refusesAll || isBlank(stop) ? "local" : "remote"));
}
