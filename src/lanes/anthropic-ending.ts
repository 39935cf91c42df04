import type { Finish } from "../conversation/events.ts";
import { normaliseUsage, UNREPORTED_USAGE, type Usage } from "../core/usage.ts";
import type { JsonObject } from "../json/json.ts";
import { hasIntervened } from "./invoke-options.ts";

interface Counts {
  input_tokens?: number | null;
  output_tokens?: number | null;
  cache_read_input_tokens?: number | null;
  cache_creation_input_tokens?: number | null;
}

export interface AnthropicUsage extends Counts {
  cache_creation?: { ephemeral_1h_input_tokens?: number } | null;
  output_tokens_details?: { thinking_tokens?: number } | null;
  /** Each pass of a call that compacted its context. All are billed, but the outer counts leave the compaction out. */
  iterations?: Counts[] | null;
}

/** What a client is told when a guardrail answered in the model's place. SDKs cannot do without the field. */
export const NO_TOKENS = { input_tokens: 0, output_tokens: 0 };

export function anthropicUsage(raw: AnthropicUsage | undefined): Usage {
  if (!raw) return UNREPORTED_USAGE;
  const passes = raw.iterations?.length ? raw.iterations : [raw];
  const sum = (count: keyof Counts): number => passes.reduce((total, pass) => total + (pass[count] ?? 0), 0);
  const usage = normaliseUsage({
    inputTokens: sum("input_tokens"),
    outputTokens: sum("output_tokens"),
    cacheReadInputTokens: sum("cache_read_input_tokens"),
    cacheWriteInputTokens: sum("cache_creation_input_tokens"),
    cacheDetails: [{ ttl: "1h", inputTokens: raw.cache_creation?.ephemeral_1h_input_tokens }],
  });
  usage.reasoning = raw.output_tokens_details?.thinking_tokens;
  usage.raw = raw;
  return usage;
}

/** The fields that close a reply, whether they come in its body or in `message_delta`. */
export interface AnthropicEnding {
  stop_reason?: string | null;
  stop_sequence?: string | null;
}

/** `extras` holds what Bedrock added to the reply, such as a guardrail's verdict. Undefined if it has no reason. */
export function anthropicFinish(
  { stop_reason, stop_sequence }: AnthropicEnding,
  extras: JsonObject,
  usage: AnthropicUsage | undefined,
): Finish | undefined {
  const reason = hasIntervened(extras) ? "guardrail_intervened" : stop_reason;
  if (typeof reason !== "string") return undefined;
  return { type: "finish", reason, stopSequence: stop_sequence ?? undefined, usage: anthropicUsage(usage) };
}
