import { EFFORTS, type Effort, type ReasoningRequest } from "../conversation/conversation.ts";
import { isObject } from "../conversation/json.ts";

/** Reads Anthropic's `thinking` and `output_config`, so that they can be fitted to any model. */
export function reasoningFromThinking(thinking: unknown, outputConfig: unknown): ReasoningRequest | undefined {
  if (!isObject(thinking)) return undefined;
  if (thinking.type === "disabled") return { effort: "none" };
  const { budget_tokens: budget, display } = thinking;
  const effort = isObject(outputConfig) ? (outputConfig.effort as Effort) : undefined;
  return {
    effort: effort && EFFORTS.includes(effort) ? effort : undefined,
    // Some clients send -1 for "no preference".
    budgetTokens: typeof budget === "number" && budget >= 1 ? Math.floor(budget) : undefined,
    display: typeof display === "string" ? display : undefined,
  };
}
