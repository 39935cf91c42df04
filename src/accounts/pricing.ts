import type { Feature, FeatureContext } from "../server/feature.ts";

export function startPricing(_context: FeatureContext): Feature {
  return {};
}
