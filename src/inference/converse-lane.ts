import { converseReplyReader } from "../bedrock/converse-reply.ts";
import { ConverseStreamReader } from "../bedrock/converse-stream.ts";
import { modelPath } from "../bedrock/transport.ts";
import type { Config } from "../config/config.ts";
import type { Conversation } from "../conversation/conversation.ts";
import { JsonBody } from "../conversation/json-body.ts";
import { joinTexts, type LongText } from "../conversation/raw-text.ts";
import type { Model } from "../models/model.ts";
import { translate } from "../policy/translate.ts";
import { readWithRules } from "./filters/reply-rules.ts";
import type { UpstreamCall } from "./lane.ts";

export function converseCall(conversation: Conversation, model: Model, config: Config, keyName?: string): UpstreamCall {
  const { request, streamed, rules, notes, cache, thinkingBudget, media } = translate(
    conversation,
    model,
    config,
    keyName,
  );
  const body = new JsonBody(request);
  return {
    request: { service: "runtime", path: modelPath(model.callId, streamed ? "converse-stream" : "converse"), body },
    streamed,
    read: (sink) =>
      readWithRules(rules, sink, (filtered) =>
        streamed ? new ConverseStreamReader(filtered) : converseReplyReader(filtered),
      ),
    conversationKey: () => conversationKey(conversation),
    inputTokens: media.likelyTokensOf(body),
    maxTokens: request.inferenceConfig.maxTokens,
    serviceTier: request.serviceTier?.type,
    hasClientFields: conversation.modelFields !== undefined,
    hasClientMarkers: cache.clientMarked,
    trace: { repairs: notes, cache, thinkingBudget },
  };
}

/** The opening turn stays the same as a conversation grows, and differs between conversations of one agent. */
export function conversationKey({ messages }: { messages: { content: { text?: LongText | null }[] }[] }): string {
  return String(joinTexts(messages[0]?.content ?? [], ""));
}
