import type { Feature, FeatureContext } from "../server/feature.ts";

export function startMetrics(_context: FeatureContext): Feature {
  return {};
}
