import { type Reply, type ReplyBlock, toolInput, wholeText } from "../reply/reply.ts";
import type { Usage } from "../script.ts";
import { deltaFrames, eventFrame, type Frame } from "./frames.ts";

const NATIVE_STOP_REASONS: Record<string, string> = { content_filtered: "refusal", guardrail_intervened: "refusal" };

function nativeUsage(usage: Usage): object {
  const written = usage.cacheWriteInputTokens ?? 0;
  const forAnHour = usage.cacheDetails?.find(({ ttl }) => ttl === "1h")?.inputTokens ?? 0;
  return {
    input_tokens: usage.inputTokens,
    cache_creation_input_tokens: written,
    cache_read_input_tokens: usage.cacheReadInputTokens ?? 0,
    cache_creation: { ephemeral_5m_input_tokens: written - forAnHour, ephemeral_1h_input_tokens: forAnHour },
    output_tokens: usage.outputTokens,
  };
}

function envelope({ id, model }: Reply): object {
  const name = model.replace(/^anthropic\.|-v\d+(:\d+)?$/g, "");
  return { model: name, id: `msg_bdrk_${id}`, type: "message", role: "assistant" };
}

function ending({ stopReason, stopSequence }: Reply): object {
  return { stop_reason: NATIVE_STOP_REASONS[stopReason] ?? stopReason, stop_sequence: stopSequence };
}

function contentBlock(block: ReplyBlock): object {
  switch (block.kind) {
    case "text":
      return { type: "text", text: wholeText(block) };
    case "reasoning":
      return { type: "thinking", thinking: wholeText(block), signature: block.signature ?? "" };
    case "redacted":
      return { type: "redacted_thinking", data: block.data };
    case "tool":
      return { type: "tool_use", id: block.id, name: block.name, input: toolInput(block) };
  }
}

export function renderMessagesBody(reply: Reply): string {
  const content = reply.blocks.map(contentBlock);
  return JSON.stringify({ ...envelope(reply), content, ...ending(reply), usage: nativeUsage(reply.usage) });
}

export function tokenCountHeaders(usage: Usage): Record<string, string> {
  return {
    "x-amzn-bedrock-invocation-latency": "1",
    "x-amzn-bedrock-input-token-count": String(usage.inputTokens),
    "x-amzn-bedrock-output-token-count": String(usage.outputTokens),
    "x-amzn-bedrock-cache-read-input-token-count": String(usage.cacheReadInputTokens ?? 0),
    "x-amzn-bedrock-cache-write-input-token-count": String(usage.cacheWriteInputTokens ?? 0),
  };
}

function chunk(event: object): Frame {
  return eventFrame("chunk", { bytes: Buffer.from(JSON.stringify(event)).toString("base64") });
}

function* blockFrames(block: ReplyBlock, index: number): Generator<Frame> {
  const frame = (delta: object): Frame => chunk({ type: "content_block_delta", index, delta });
  const emptied = { ...block, deltas: [], signature: "" };
  yield chunk({ type: "content_block_start", index, content_block: contentBlock(emptied) });
  yield* deltaFrames(block, (text) => {
    if (block.kind === "tool") return frame({ type: "input_json_delta", partial_json: text });
    return frame(block.kind === "text" ? { type: "text_delta", text } : { type: "thinking_delta", thinking: text });
  });
  if (block.kind === "reasoning" && block.signature)
    yield frame({ type: "signature_delta", signature: block.signature });
  yield chunk({ type: "content_block_stop", index });
}

export function* renderMessagesFrames(reply: Reply): Generator<Frame> {
  const { usage } = reply;
  const opening = {
    content: [],
    stop_reason: null,
    stop_sequence: null,
    usage: nativeUsage({ ...usage, outputTokens: 1 }),
  };
  yield chunk({ type: "message_start", message: { ...envelope(reply), ...opening } });
  for (const [index, block] of reply.blocks.entries()) yield* blockFrames(block, index);
  yield chunk({ type: "message_delta", delta: ending(reply), usage: { output_tokens: usage.outputTokens } });
  yield chunk({
    type: "message_stop",
    "amazon-bedrock-invocationMetrics": {
      inputTokenCount: usage.inputTokens,
      outputTokenCount: usage.outputTokens,
      invocationLatency: 1,
      firstByteLatency: 1,
      cacheReadInputTokenCount: usage.cacheReadInputTokens,
      cacheWriteInputTokenCount: usage.cacheWriteInputTokens,
    },
  });
}
