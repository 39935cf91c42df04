import type { Conversation } from "../../conversation/conversation.ts";
import { unsupported } from "../../conversation/errors.ts";
import { decodeBedrockFields } from "../bedrock-fields.ts";
import type { CompletionsRequest } from "./schema.ts";

export function promptOf({ prompt }: CompletionsRequest): string {
  const parts = [prompt].flat();
  if (parts.every((part) => typeof part === "string")) return parts.join("\n");
  throw unsupported("prompt", "must be text; Bedrock's models do not take tokens");
}

/** The prompt is one user turn. */
export function decodeCompletions(body: CompletionsRequest, prompt: string): Conversation {
  refuseUnsupported(body);
  return {
    system: [],
    messages: [{ role: "user", content: [{ text: prompt }] }],
    tools: [],
    stream: body.stream ?? false,
    maxTokens: body.max_tokens ?? undefined,
    temperature: body.temperature ?? undefined,
    topP: body.top_p ?? undefined,
    stop: body.stop ? [body.stop].flat() : undefined,
    ...decodeBedrockFields(body),
  };
}

/** These would change the result, and Bedrock cannot honour them. */
function refuseUnsupported(body: CompletionsRequest): void {
  if (body.suffix) throw unsupported("suffix", "Bedrock's models do not fill in the middle of a text");
  for (const param of ["n", "best_of"] as const)
    if ((body[param] ?? 1) > 1) throw unsupported(param, "Bedrock gives one choice a request; send several requests");
  // Zero asks for the probability of each chosen token.
  if (body.logprobs || body.logprobs === 0) throw unsupported("logprobs", "Bedrock does not report log probabilities");
  if (Object.keys(body.logit_bias ?? {}).length > 0) throw unsupported("logit_bias", "Bedrock cannot bias tokens");
}
