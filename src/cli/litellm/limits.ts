import { runtimeScope } from "../../capacity/quota-scope.ts";
import type { ConfigFiles } from "../../config/config.ts";
import type { CapacityFile } from "../../config/files/capacity.ts";
import type { ModelIds } from "../../core/exchange.ts";
import { geographyOf } from "../../models/geography.ts";
import { traitsOf } from "../../models/model.ts";
import { priceOf } from "../../models/prices.ts";
import { resourceOf } from "../../models/spellings.ts";
import type { Placed } from "./aliases.ts";
import type { Deployment } from "./deployments.ts";
import type { Report } from "./report.ts";

type Quotas = NonNullable<CapacityFile["quota"]>;
type Prices = NonNullable<ConfigFiles["prices"]["price"]>;

export function idsOf({ callId, behind }: Deployment, { regions }: ConfigFiles): ModelIds {
  const id = behind ?? resourceOf(callId);
  const matchId = id.slice(geographyOf(regions, id)?.length).toLowerCase();
  return { callId, matchId, geography: geographyOf(regions, resourceOf(callId)) };
}

/** LiteLLM limits each deployment apart. Here those that draw on one of Bedrock's quotas share the sum. */
export function quotasOf(deployments: Placed[], files: ConfigFiles, report: Report): Quotas {
  const scopeOf = (one: Placed): Quotas[number] => {
    const { model, route } = runtimeScope(idsOf(one, files), files);
    // A bare id may turn out to need a profile, so its limit holds on any route.
    return { model, account: one.account, region: one.region, route: route === "in-region" ? undefined : route };
  };
  const quotas: Quotas = [];
  for (const same of Map.groupBy(deployments, (one) => JSON.stringify(scopeOf(one))).values()) {
    const first = same[0] as Placed;
    const isWildcard = first.callId.includes("*");
    const sum = (key: "rpm" | "tpm"): number | undefined => {
      const stating = same.filter((one) => one[key]);
      const paths = stating.map(({ path }) => path).join(", ");
      if (stating.length === 0) return undefined;
      if (isWildcard || stating.length < same.length) {
        const why = isWildcard ? "a limit is for one model" : "a deployment without one uses the same quota";
        report.lose(`${key} of ${paths}: ${why}`);
        return undefined;
      }
      if (same.length > 1) report.note(`${paths} use one quota, so they share the sum of their ${key}.`);
      return Math.ceil(same.reduce((total, one) => total + (one[key] ?? 0), 0));
    };
    const [requests_per_minute, tokens_per_minute] = [sum("rpm"), sum("tpm")];
    if (requests_per_minute ?? tokens_per_minute)
      quotas.push({ ...scopeOf(first), requests_per_minute, tokens_per_minute });
    const most = traitsOf(files, idsOf(first, files).matchId, first.callId).params.max_output_tokens ?? 0;
    if (tokens_per_minute && tokens_per_minute < most)
      report.note(
        `A call to ${first.name} with an output limit above its tpm, ${tokens_per_minute}, can never fit and is ` +
          "refused. Give the alias a lower max_output_tokens, or remove the quota.",
      );
  }
  // The first that fits applies, and an id may be part of a longer one.
  return quotas.sort((a, b) => b.model.length - a.model.length || Number(!a.route) - Number(!b.route));
}

/** A cache rate that is not given keeps the proportion to input that the model's list price has. */
export function pricesOf(deployments: Deployment[], files: ConfigFiles, report: Report): Prices {
  const prices = new Map<string, Prices[number]>();
  for (const one of deployments) {
    const { path, callId, rates } = one;
    if (Object.values(rates).every((rate) => rate === undefined)) continue;
    const listed = priceOf(files.prices, idsOf(one, files))?.[0];
    const known = listed?.isEstimate ? undefined : listed;
    const { input = known?.input, output = one.embeds ? 0 : known?.output } = rates;
    if (input === undefined || output === undefined || callId.includes("*")) {
      report.lose(`the costs of ${path}: a price needs one model, with its input and its output cost`);
      continue;
    }
    const perMillion = (rate: number): number => Number((rate * 1e6).toPrecision(12));
    const cached = (given: number | undefined, usual: number | undefined): number | undefined => {
      const rate =
        given ?? (listed?.input && usual !== listed.input ? ((usual ?? 0) / listed.input) * input : undefined);
      return rate === undefined ? undefined : perMillion(rate);
    };
    const price = {
      model: callId,
      input: perMillion(input),
      output: perMillion(output),
      cache_read: cached(rates.cache_read, listed?.cacheRead),
      cache_write: cached(rates.cache_write, listed?.cacheWrite),
      cache_write_1h: cached(rates.cache_write_1h, listed?.cacheWrite1h),
    };
    if (!Bun.deepEquals(prices.getOrInsert(callId, price), price))
      report.lose(`the costs of ${path}: a model has one price, and ${callId} has an earlier one`);
  }
  return [...prices.values()];
}
