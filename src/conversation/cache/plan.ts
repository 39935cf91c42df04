import type { Config } from "../../config/config.ts";
import type { Model } from "../../models/model.ts";
import { type Price, priceOf } from "../../models/prices.ts";
import { CACHE_MS, type Conversation } from "../conversation.ts";
import type { Format } from "../repair/context.ts";
import { adviceFor } from "./advice.ts";
import { outlineOf, type Prompt, type Setting } from "./fingerprint.ts";
import type { CachePrices } from "./kind.ts";
import { USUAL_PRICES } from "./kind.ts";
import type { KeyMemory } from "./memory.ts";
import { DEFAULT_FLOOR, floorOf, Planner, type Points } from "./points.ts";
import { Sighting } from "./sighting.ts";
import { CacheWatch } from "./watch.ts";

export interface CachePlan extends Points {
  /** How long Bedrock keeps the prompt. Undefined if it does not. */
  lifeMs?: number;
  watch?: CacheWatch;
}

export interface CacheInput {
  conversation: Conversation;
  config: Config;
  /** Without it, the plan is that of a new key. */
  memory?: KeyMemory;
}

/** Models that cache without points keep a prompt for up to half an hour. */
const OWN_CACHE_MS = 1_800_000;
const NO_POINTS: Points = {
  points: [],
  places: [],
  clientMarked: false,
  decisions: ["none: the model takes no cache points"],
};

/** Decides what of a prompt is cached and for how long, by what its key's traffic has shown. */
export function planCache(
  prompt: Prompt,
  format: Pick<Format, "hasFreeDocuments">,
  model: Model,
  setting: Setting,
  input: CacheInput,
): CachePlan {
  const { conversation, config, memory } = input;
  const sight = (isBelowFloor: boolean): Sighting | undefined =>
    memory && !(isBelowFloor && prompt.messages.length === 1)
      ? new Sighting(memory, outlineOf(prompt, setting))
      : undefined;
  const { cache_min_tokens: floor = DEFAULT_FLOOR } = model.params;
  if (!takesPoints(model)) {
    const price = priceOf(config.files.prices, model);
    const cachesItself = price ? !hasPointCache(model) && price[0].cacheRead < price[0].input : false;
    if (!cachesItself) return NO_POINTS;
    const isBelowFloor = !floorOf(prompt, floor);
    const sighting = sight(isBelowFloor);
    const written = isBelowFloor ? undefined : { end: sighting?.length ?? 0, hourEnd: 0, lifeMs: OWN_CACHE_MS };
    return {
      ...NO_POINTS,
      lifeMs: written?.lifeMs,
      watch: sighting && new CacheWatch(sighting, written, floor, price),
    };
  }

  const planner = new Planner(prompt, format, model, conversation.caching ?? {}, config.settings);
  const sighting = planner.isWanted ? sight(planner.isBelowFloor) : undefined;
  const price = sighting && priceOf(config.files.prices, model);
  const advises = sighting && planner.takesAdvice;
  const points = planner.plan(
    advises ? adviceFor(sighting, pricesFor(model, price), dropsTools(prompt, conversation)) : undefined,
  );
  const last = points.points.at(-1);
  const lifeMs = last && CACHE_MS[last.ttl];
  if (!sighting) return { ...points, lifeMs };
  const hourEnd = planner.blocksUpTo(points.points.findLast(({ ttl }) => ttl === "1h"));
  const written = planner.isBelowFloor ? undefined : { end: planner.blocksUpTo(last), hourEnd, lifeMs: lifeMs ?? 0 };
  return { ...points, lifeMs, watch: new CacheWatch(sighting, written, floor, price) };
}

function pricesFor({ capabilities }: Model, price: Price | undefined): CachePrices {
  const prices = price && price[0].cacheRead < price[0].input ? price[0] : USUAL_PRICES;
  return capabilities.has("cache_ttl_1h") ? prices : { ...prices, cacheWrite1h: Number.POSITIVE_INFINITY };
}

function dropsTools({ tools }: Prompt, { messages }: Conversation): boolean {
  return tools.length === 0 && messages.some(({ content }) => content.some((block) => block.toolUse));
}

function hasPointCache({ params }: Model): boolean {
  return (params.cache_min_tokens ?? params.max_cache_tokens) !== undefined;
}

export function takesPoints(model: Model): boolean {
  return hasPointCache(model) && !model.capabilities.has("no_cache_points");
}
