import type { Feature, FeatureContext } from "../server/feature.ts";

export function startAccounts(_context: FeatureContext): Feature {
  return {};
}
