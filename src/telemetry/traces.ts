import type { Feature, FeatureContext } from "../server/feature.ts";

export function startTraces(_context: FeatureContext): Feature {
  return {};
}
