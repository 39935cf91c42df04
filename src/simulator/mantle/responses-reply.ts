import { type Reply, type ReplyBlock, reasoningTokens, wholeText } from "../reply/reply.ts";
import type { Json } from "../shape.ts";
import { type Frame, sortedJson } from "../wire/frames.ts";
import { sealReasoning } from "./encrypted-reasoning.ts";
import { promptTokens, sseFrame, unixSeconds } from "./sse.ts";

const INCOMPLETE_REASONS: Record<string, string> = {
  max_tokens: "max_output_tokens",
  content_filtered: "content_filter",
};
const ID_PREFIXES = { text: "msg", reasoning: "rs", redacted: "rs", tool: "fc" };
const EVENT_NAMES = {
  text: { part: "content_part", text: "output_text" },
  reasoning: { part: "reasoning_part", text: "reasoning_text" },
};

function itemId(reply: Reply, { kind }: ReplyBlock, index: number): string {
  return `${ID_PREFIXES[kind]}_${reply.id}${index}`;
}

function contentPart({ kind }: ReplyBlock, text: string): Json {
  return kind === "text"
    ? { type: "output_text", text, annotations: [], logprobs: [] }
    : { type: "reasoning_text", text };
}

function outputItem(block: ReplyBlock, id: string, status: "in_progress" | "completed"): Json {
  const done = status === "completed";
  const content = done ? [contentPart(block, wholeText(block))] : [];
  switch (block.kind) {
    case "text":
      return { type: "message", id, status, role: "assistant", content };
    case "reasoning":
      return { type: "reasoning", id, status, summary: [], content };
    case "redacted":
      return { type: "reasoning", id, summary: [], encrypted_content: sealReasoning(block.data) };
    case "tool": {
      const call = { call_id: block.id, name: block.name, arguments: done ? wholeText(block) || "{}" : "" };
      return { type: "function_call", id, status, ...call };
    }
  }
}

function openedResponse({ id, model }: Reply, settings: Json): Json {
  return {
    ...settings,
    id: `resp_${id}`,
    object: "response",
    created_at: unixSeconds(),
    model,
    status: "in_progress",
    error: null,
    incomplete_details: null,
    metadata: {},
    parallel_tool_calls: true,
    output: [],
    usage: null,
  };
}

function finishedResponse(reply: Reply, settings: Json): Json {
  const { usage, blocks, stopReason } = reply;
  const reason = INCOMPLETE_REASONS[stopReason];
  return {
    ...openedResponse(reply, settings),
    status: reason ? "incomplete" : "completed",
    incomplete_details: reason ? { reason } : null,
    output: blocks.map((block, index) => outputItem(block, itemId(reply, block, index), "completed")),
    usage: {
      input_tokens: promptTokens(usage),
      input_tokens_details: {
        cached_tokens: usage.cacheReadInputTokens ?? 0,
        cache_write_tokens: usage.cacheWriteInputTokens ?? 0,
      },
      output_tokens: usage.outputTokens,
      output_tokens_details: { reasoning_tokens: reasoningTokens(reply) },
      total_tokens: usage.totalTokens,
    },
  };
}

export function responseBody(reply: Reply, settings: Json): string {
  return sortedJson(finishedResponse(reply, settings));
}

function* itemEvents(block: ReplyBlock, item_id: string, output_index: number): Generator<[string, Json]> {
  function* deltas(name: string, place: Json): Generator<[string, Json]> {
    for (let round = 0; round < block.repeat; round++) {
      for (const delta of block.deltas) yield [`${name}.delta`, { ...place, delta }];
    }
  }
  yield ["output_item.added", { output_index, item: outputItem(block, item_id, "in_progress") }];
  if (block.kind === "tool") {
    const place = { item_id, output_index };
    yield* deltas("function_call_arguments", place);
    yield ["function_call_arguments.done", { ...place, name: block.name, arguments: wholeText(block) || "{}" }];
  } else if (block.kind !== "redacted") {
    const names = EVENT_NAMES[block.kind];
    const place = { item_id, output_index, content_index: 0 };
    yield [`${names.part}.added`, { ...place, part: contentPart(block, "") }];
    yield* deltas(names.text, place);
    yield [`${names.text}.done`, { ...place, text: wholeText(block) }];
    yield [`${names.part}.done`, { ...place, part: contentPart(block, wholeText(block)) }];
  }
  yield ["output_item.done", { output_index, item: outputItem(block, item_id, "completed") }];
}

export function* responseFrames(reply: Reply, settings: Json): Generator<Frame> {
  let sequence = 0;
  const frame = (name: string, fields: Json): Frame => ({
    ...sseFrame({ type: `response.${name}`, sequence_number: sequence++, ...fields }),
    isDelta: name.endsWith(".delta"),
  });
  for (const name of ["created", "in_progress"]) yield frame(name, { response: openedResponse(reply, settings) });
  for (const [index, block] of reply.blocks.entries()) {
    for (const [name, fields] of itemEvents(block, itemId(reply, block, index), index)) yield frame(name, fields);
  }
  const response = finishedResponse(reply, settings);
  yield frame(String(response.status), { response });
}
