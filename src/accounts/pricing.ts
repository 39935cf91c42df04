import type { Config } from "../config/config.ts";
import type { Exchange } from "../inference/exchange.ts";
import type { Feature, FeatureContext } from "../server/feature.ts";
import { costOf, priceOf } from "./prices.ts";

/** A token count, whatever the price of its model. */
const FREE = { usd: 0, savedUsd: 0 };

/** What the service tier of a call does to its price. */
export function tierFactor({ files }: Config, { serviceTier: tier }: Exchange): number {
  return tier === "flex" || tier === "priority" ? (files.prices.service_tier?.[tier] ?? 1) : 1;
}

export function startPricing({ config }: FeatureContext): Feature {
  return {
    observer: {
      ended(exchange): void {
        const { model, usage } = exchange;
        if (!model || !usage) return;
        const price = priceOf(config.files.prices, model);
        const cost = usage.total === 0 ? FREE : price && costOf(price, usage, tierFactor(config, exchange));
        exchange.cost = cost;
        exchange.logFields ??= {};
        exchange.logFields.cost_usd = cost?.usd ?? null;
        exchange.logFields.cache_savings_usd = cost?.savedUsd ?? null;
      },
    },
  };
}
