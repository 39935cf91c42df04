import { LRUCache } from "lru-cache";
import { type Call, effortOf, forcesTool, thinkingOf } from "./call.ts";
import type { Block, Tool } from "./converse-request.ts";
import type { Usage } from "./script.ts";
import { countBlockTokens, countPromptTokens, promptBlocks } from "./tokens.ts";

/** A cache point finds an entry that ends at most this many blocks before it. */
export const CACHE_LOOK_BACK = 20;
const MAX_ENTRIES = 100_000;
const LIFETIME_MS = { "1h": 3_600_000, "30m": 1_800_000, "5m": 300_000 };

type Ttl = keyof typeof LIFETIME_MS;
export type InputUsage = Omit<Usage, "outputTokens" | "totalTokens">;

/** The prompt up to the end of one block; `ttl` is set where a cache point follows. */
interface Prefix {
  key: bigint;
  tokens: number;
  ttl?: Ttl;
}

function prefixesOf(call: Call): Prefix[] {
  const { request, model, region } = call;
  const prefixes: Prefix[] = [];
  let key = Bun.hash.wyhash(JSON.stringify([region, model.id, thinkingOf(call), effortOf(call)]));
  let tokens = 0;
  const extend = (section: string, blocks: (Block & Tool)[] = []): void => {
    key = Bun.hash.wyhash(section, key);
    for (const block of blocks) {
      const last = prefixes.at(-1);
      if (!block.cachePoint) {
        key = Bun.hash.wyhash(JSON.stringify(block), key);
        tokens += countBlockTokens(block);
        prefixes.push({ key, tokens });
      } else if (last) last.ttl ??= block.cachePoint.ttl ?? "5m";
    }
  };
  extend("tools", request.toolConfig?.tools);
  extend("system", request.system);
  extend(forcesTool(call) ? "forced" : "auto");
  for (const { role, content } of request.messages) extend(role, content);
  const whole = prefixes.at(-1);
  if (whole && model.cache === "implicit") whole.ttl = "30m";
  return prefixes;
}

export class PromptCache {
  private readonly entries = new LRUCache<bigint, { ttl: Ttl; usedAt: number }>({ max: MAX_ENTRIES });

  constructor(private readonly now: () => number) {}

  clear(): void {
    this.entries.clear();
  }

  /** Reads and writes the cache as the call's points direct, and returns the input counts to bill. */
  admit(call: Call): InputUsage {
    const implicit = call.model.cache === "implicit";
    if (!implicit && !promptBlocks(call.request).some((block) => block.cachePoint)) {
      return { inputTokens: countPromptTokens(call.request) };
    }
    const prefixes = prefixesOf(call);
    const points = prefixes.flatMap(({ ttl, key, tokens }, index) =>
      ttl && tokens >= call.model.cacheMinimum ? [{ ttl, key, tokens, index }] : [],
    );
    let read = 0;
    for (const { index } of points) {
      const reachable = prefixes.slice(implicit ? 0 : Math.max(0, index - CACHE_LOOK_BACK), index + 1);
      read = Math.max(read, reachable.findLast(({ key }) => this.renew(key))?.tokens ?? 0);
    }
    let covered = read;
    const written = new Map<Ttl, number>();
    for (const { ttl, key, tokens } of points) {
      if (!this.renew(key)) this.entries.set(key, { ttl, usedAt: this.now() });
      if (tokens <= covered) continue;
      written.set(ttl, (written.get(ttl) ?? 0) + tokens - covered);
      covered = tokens;
    }
    const cacheDetails = [...written].map(([ttl, inputTokens]) => ({ ttl, inputTokens }));
    return {
      inputTokens: (prefixes.at(-1)?.tokens ?? 0) - covered,
      cacheReadInputTokens: read,
      cacheWriteInputTokens: covered - read,
      ...(cacheDetails.length > 0 && !implicit && { cacheDetails }),
    };
  }

  private renew(key: bigint): boolean {
    const entry = this.entries.get(key);
    if (!entry || this.now() - entry.usedAt >= LIFETIME_MS[entry.ttl]) return false;
    entry.usedAt = this.now();
    return true;
  }
}
