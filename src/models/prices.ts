import type { ModelPrice } from "@pydantic/genai-prices";
import { LRUCache } from "lru-cache";
import type { Config, ConfigFiles } from "../config/config.ts";
import { type ListedRates, pricesTokens } from "../config/files/prices.ts";
import type { Exchange, ModelIds } from "../core/exchange.ts";
import type { Usage } from "../core/usage.ts";
import { cacheWrite5m } from "../core/usage.ts";

type PricesFile = ConfigFiles["prices"];
type Entry = NonNullable<PricesFile["price"]>[number];

/** Dollars per token, for prompts of more than `above` tokens. */
export interface Rates {
  above: number;
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  cacheWrite1h: number;
  /** Dollars for one of each unit that is billed besides tokens. */
  perUnit?: Record<string, number>;
  /** The same for the units of other services, whose price no tier changes. */
  perUse?: Record<string, number>;
  /** The model has no price, and these are the highest rates of its family. */
  isEstimate?: true;
}

/** From the shortest prompts up. */
export type Price = [Rates, ...Rates[]];

/** It holds every provider's prices, so it loads only for a model that prices.toml lacks. */
const library = (): typeof import("@pydantic/genai-prices") => require("@pydantic/genai-prices");

const GLOBAL = "global.";
const memos = new WeakMap<PricesFile, LRUCache<string, { matchId: string; price: Price | undefined }>>();
/** Clients can make up any number of names, so a family's rates are worked out once for each route. */
const estimates = new WeakMap<PricesFile, Map<string, Price | undefined>>();

/** Undefined when neither the model nor its family has one. */
export function priceOf(file: PricesFile, model: ModelIds): Price | undefined {
  const memo = memos.get(file) ?? memos.set(file, new LRUCache({ max: 1000 })).get(file);
  const known = memo?.get(model.callId);
  if (known?.matchId === model.matchId) return known.price;
  const own = findPrice(file.price ?? [], model) ?? estimatedPrice(file, model);
  const price = own?.map((rates): Rates => ({ ...rates, perUse: file.per_use })) as Price | undefined;
  memo?.set(model.callId, { matchId: model.matchId, price });
  return price;
}

function ratesFor(price: Price, promptTokens: number): Rates {
  return price.length === 1 ? price[0] : (price.findLast(({ above }) => promptTokens > above) ?? price[0]);
}

/**
 * Undefined when a unit that was used has no price. `savedUsd` is net of the premium on writes, so it is negative for
 * a cache that is written and not yet read.
 */
export function costOf(price: Price, usage: Usage, factor: number): Exchange["cost"] {
  const rates = ratesFor(price, usage.longestPrompt ?? usage.prompt);
  const { cacheRead, cacheWrite, cacheWrite1h } = usage;
  const cached =
    cacheRead * rates.cacheRead + cacheWrite5m(usage) * rates.cacheWrite + cacheWrite1h * rates.cacheWrite1h;
  const units = unitsCost(rates, usage.units, factor);
  if (units === undefined) return undefined;
  return {
    usd: roundUsd((usage.input * rates.input + cached + usage.output * rates.output) * factor + units),
    savedUsd: roundUsd(((cacheRead + cacheWrite) * rates.input - cached) * factor),
    isEstimate: rates.isEstimate,
  };
}

/** The most that `costOf` can give for calls of up to these sizes together, however their prompts are cached. */
export function mostCostOf(
  price: Price,
  calls: Pick<Usage, "prompt" | "output" | "units">[],
  factor: number,
): number | undefined {
  let [prompt, output, units] = [0, 0, 0];
  for (const call of calls) {
    const cost = unitsCost(price[0], call.units, factor);
    if (cost === undefined) return undefined;
    prompt += call.prompt;
    output += call.output;
    units += cost;
  }
  let tokens = 0;
  for (const rates of price) {
    if (rates.above > 0 && prompt <= rates.above) continue;
    const dearest = Math.max(rates.input, rates.cacheRead, rates.cacheWrite, rates.cacheWrite1h);
    tokens = Math.max(tokens, prompt * dearest + output * rates.output);
  }
  return tokens * factor + units;
}

function unitsCost({ perUnit, perUse }: Rates, units: Usage["units"], factor: number): number | undefined {
  if (!units) return 0;
  let usd = 0;
  for (const [unit, count] of Object.entries(units)) {
    const own = perUnit?.[unit];
    const each = count === 0 ? 0 : own === undefined ? perUse?.[unit] : own * factor;
    if (each === undefined) return undefined;
    usd += count * each;
  }
  return usd;
}

export function roundUsd(usd: number): number {
  return Math.round(usd * 1e12) / 1e12 || 0;
}

/** An id without its date, its first version and its context size, none of which changes the price. */
function stem(id: string): string {
  return id.toLowerCase().replace(/(-\d{8})?(-v1|(?<=\db)-1)?(:.*)?$/, "");
}

/** Tokens and units are looked up apart, so an entry that only prices a unit does not make a model's tokens free. */
function findPrice(entries: Entry[], model: ModelIds): Price | undefined {
  const tokens = tokenPrice(entries, model);
  const withUnits = entries.filter((entry) => entry.per_unit);
  const perUnit = entryFor(withUnits, model)?.per_unit;
  if (!perUnit) return tokens;
  return (tokens ?? [perToken({}, 0)]).map((rates) => ({ ...rates, perUnit })) as Price;
}

function tokenPrice(entries: Entry[], model: ModelIds): Price | undefined {
  return listedPrice(entryFor(entries.filter(pricesTokens), model), model) ?? libraryPrice(model);
}

/** The highest rates of the narrowest family that has a priced model. The id in an opaque ARN begins like none. */
function estimatedPrice(file: PricesFile, { matchId, geography = "" }: ModelIds): Price | undefined {
  const known = estimates.getOrInsertComputed(file, () => new Map());
  const families = (file.families ?? []).map((family) => family.replace(/\*$/, ""));
  for (const family of families.filter((one) => matchId.startsWith(one)).sort((a, b) => b.length - a.length)) {
    const price = known.getOrInsertComputed(`${geography} ${family}`, () =>
      highestOf(pricesInFamily(file.price ?? [], family, geography)),
    );
    if (price) return price;
  }
  return undefined;
}

function pricesInFamily(entries: Entry[], family: string, geography: string): Price[] {
  const listed = entries
    .map(({ model }) => model.toLowerCase())
    .map((id) => (id.startsWith(geography) ? id.slice(geography.length) : id));
  const inLibrary = (library().findProvider({ providerId: "aws" })?.models ?? []).map(({ id }) =>
    withoutLibraryRoute(id),
  );
  return [...new Set([...listed, ...inLibrary])]
    .filter((id) => id.startsWith(family))
    .map((matchId) => tokenPrice(entries, { callId: geography + matchId, matchId, geography }))
    .filter((price) => price !== undefined);
}

/** Rate by rate and step by step, so that no call costs less than it would at any of these prices. */
function highestOf(prices: Price[]): Price | undefined {
  if (prices.length === 0) return undefined;
  const steps = [...new Set(prices.flat().map(({ above }) => above))].sort((a, b) => a - b);
  return steps.map((above): Rates => {
    const all = prices.map((price) => ratesFor(price, above + 1));
    const most = (kind: Exclude<keyof Rates, "perUnit" | "perUse" | "isEstimate">): number =>
      Math.max(...all.map((rates) => rates[kind]));
    return {
      above,
      input: most("input"),
      output: most("output"),
      cacheRead: most("cacheRead"),
      cacheWrite: most("cacheWrite"),
      cacheWrite1h: most("cacheWrite1h"),
      isEstimate: true,
    };
  }) as Price;
}

function entryFor(entries: Entry[], { callId, matchId, geography = "" }: ModelIds): Entry | undefined {
  const named = (id: string): Entry | undefined =>
    entries.find(({ model }) => !model.startsWith("arn:") && stem(model) === stem(id));
  return entries.find(({ model }) => model === callId) ?? named(geography + matchId) ?? named(matchId);
}

function listedPrice(entry: Entry | undefined, { geography }: ModelIds): Price | undefined {
  if (!entry) return undefined;
  const { long_context: long } = entry;
  const factor = geography === GLOBAL ? 1 : (entry.regional_factor ?? 1);
  const base = perToken(entry, 0, factor);
  return long ? [base, perToken(long, long.above, factor)] : [base];
}

function withoutLibraryRoute(id: string): string {
  return id.replace(/^(global|regional)\./, "");
}

/** The library matches by substring, and would give a new model the price of an older namesake. */
function libraryPrice({ matchId, geography }: ModelIds): Price | undefined {
  // It knows a regional price under some prefixes only.
  for (const id of geography === GLOBAL ? [GLOBAL + matchId, matchId] : [matchId, `us.${matchId}`]) {
    const found = library().calcPrice({}, id, { providerId: "aws" });
    if (found && stem(withoutLibraryRoute(found.model.id)) === stem(matchId)) return fromLibrary(found.model_price);
  }
  return undefined;
}

function fromLibrary(prices: ModelPrice): Price | undefined {
  const { input_mtok: input } = prices;
  if (input === undefined) return undefined;
  const ratesAbove = (above: number): Rates => {
    const rate = (kind: string): number | undefined => {
      const value = prices[`${kind}_mtok`];
      return typeof value === "object"
        ? (value.tiers.findLast(({ start }) => start <= above)?.price ?? value.base)
        : value;
    };
    const listed = {
      input: rate("input") as number,
      output: rate("output") ?? 0,
      cache_read: rate("cache_read"),
      cache_write: rate("cache_write"),
      cache_write_1h: rate("cache_write_1h"),
    };
    return perToken(listed, above);
  };
  return [ratesAbove(0), ...(typeof input === "object" ? input.tiers.map(({ start }) => ratesAbove(start)) : [])];
}

/** Cached tokens without a price of their own cost what plain ones do. Where writes cost extra, an hour's cost double. */
function perToken(
  { input = 0, output = 0, cache_read = input, cache_write = input, cache_write_1h }: Partial<ListedRates>,
  above: number,
  factor = 1,
): Rates {
  const each = (perMillion: number): number => (perMillion * factor) / 1e6;
  return {
    above,
    input: each(input),
    output: each(output),
    cacheRead: each(cache_read),
    cacheWrite: each(cache_write),
    cacheWrite1h: each(cache_write_1h ?? (cache_write > input ? 2 * input : cache_write)),
  };
}

/** What the service tier of a call does to its price. */
export function tierFactor({ files }: Config, { serviceTier: tier }: Exchange): number {
  return tier === "flex" || tier === "priority" || tier === "batch" ? (files.prices.service_tier?.[tier] ?? 1) : 1;
}
