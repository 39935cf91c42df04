import { takesPoints } from "../../../conversation/cache/plan.ts";
import { DEFAULT_FLOOR } from "../../../conversation/cache/points.ts";
import type { BedrockUsage, Usage } from "../../../core/usage.ts";
import { type Check, type Form, no, ok, PROMPT, type Probe, type Subject, unsure } from "../check.ts";
import { chat, SAY_OK, user } from "../requests.ts";
import { FILLER_BYTES_PER_TOKEN, filler } from "../samples.ts";
import { isOnMantle } from "./replies.ts";

/** A profile may send a call to a region that has not seen the prompt. */
const READS = 2;

/** The floors of all the models that are known. A new model's is likely to be among them. */
function floors({ files }: Subject): number[] {
  return [DEFAULT_FLOOR, ...(files.models.model ?? []).flatMap(({ params }) => params?.cache_min_tokens || [])];
}

const highest = (subject: Subject): number => Math.max(...floors(subject));
/** A point below the true floor costs nothing, so this one is safe for any model. */
const lowest = (subject: Subject): number => Math.min(...floors(subject));
const floorOf = ({ model }: Subject): number => model.params.cache_min_tokens ?? DEFAULT_FLOOR;
const belowFloor = (subject: Subject): number => Math.ceil(floorOf(subject) * 0.6);

function getsPoints(subject: Subject): boolean {
  return takesPoints(subject.model) && !isOnMantle(subject);
}

const promptOf = (tokens: number): number => PROMPT + tokens * FILLER_BYTES_PER_TOKEN;

async function send(probe: Probe, system: string, ttl = "5m", stream = false): Promise<Usage | undefined> {
  const messages = [{ role: "system", content: system }, user(SAY_OK)];
  return (await chat(probe, { messages, stream, prompt_caching: { system: true, messages: true, ttl } })).usage;
}

function forms(subject: Subject): Form[] {
  if (isOnMantle(subject)) return [];
  const name = "with cache points";
  const deny = ["no_cache_points"];
  if (getsPoints(subject))
    return [
      { name, deny },
      { name: "unasked", capabilities: deny, lacks: /cach/i },
    ];
  const cache_min_tokens = subject.model.params.cache_min_tokens ?? lowest(subject);
  return [{ name, deny, params: { cache_min_tokens } }, { name: "unasked" }];
}

export const CACHE_CHECKS: Check[] = [
  {
    name: "cache write and read",
    size: (subject) => ({ calls: 1 + READS, prompt: promptOf(highest(subject)) }),
    forms,
    async run(probe) {
      const system = filler(highest(probe));
      const written = (await send(probe, system))?.cacheWrite ?? 0;
      for (let reads = 0; reads < READS; reads++) {
        const read = (await send(probe, system))?.cacheRead;
        if (read) return ok(`wrote ${written} tokens and read ${read}`);
      }
      if (!written && !getsPoints(probe)) return no("nothing was cached");
      return unsure(`accepted, but ${written} tokens were written and none read`);
    },
  },
  {
    name: "cached tokens in the input count",
    needs: "cache write and read",
    appliesTo: (subject) => !isOnMantle(subject) && !subject.model.capabilities.has("input_includes_cache"),
    size: (subject) => ({ prompt: promptOf(highest(subject)) }),
    forms: () => [{ capabilities: ["input_includes_cache"] }, {}],
    async run(probe) {
      const apart = no("they are counted apart");
      if (!probe.model.capabilities.has("input_includes_cache")) return apart;
      // Only streams have been seen to include them. The prompt is cached nearly whole, so no other count is as large.
      const usage = await send(probe, filler(highest(probe)), "5m", true);
      const cached = usage ? usage.cacheRead + usage.cacheWrite : 0;
      return cached > 0 && ((usage?.raw as BedrockUsage | undefined)?.inputTokens ?? 0) >= cached ? ok() : apart;
    },
  },
  {
    name: "cache for an hour",
    needs: "cache write and read",
    appliesTo: (subject) => !isOnMantle(subject),
    size: (subject) => ({ prompt: promptOf(highest(subject)) }),
    forms: () => [{ capabilities: ["cache_ttl_1h"] }, { deny: ["cache_ttl_1h"], lacks: /./ }],
    async run(probe) {
      if (!getsPoints(probe) || !probe.model.capabilities.has("cache_ttl_1h")) return no("it gets no one-hour points");
      const usage = await send(probe, filler(highest(probe)), "1h");
      return usage?.cacheWrite1h ? ok() : unsure("accepted, but no write was reported as one for an hour");
    },
  },
  {
    name: "cache below the floor",
    needs: "cache write and read",
    appliesTo: (subject) => !isOnMantle(subject) && floorOf(subject) > lowest(subject),
    size: (subject) => ({ prompt: promptOf(belowFloor(subject)) }),
    forms: (subject) => [{ params: { cache_min_tokens: lowest(subject) } }, {}],
    async run(probe) {
      const { configured } = probe;
      const holds = no(`the floor of ${floorOf(configured)} tokens holds`);
      if (!getsPoints(probe)) return no("it gets no points");
      if (floorOf(probe) === floorOf(configured)) return holds;
      const written = (await send(probe, filler(belowFloor(configured))))?.cacheWrite;
      return written && written < floorOf(configured) ? ok(`wrote ${written} tokens`) : holds;
    },
  },
];
