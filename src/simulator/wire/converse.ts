import type { ConverseRequest } from "../converse-request.ts";
import { type Reply, type ReplyBlock, reasoningTokens, toolInput, wholeText } from "../reply/reply.ts";
import { type Json, nestedAt, valueAt } from "../shape.ts";
import { deltaFrames, eventFrame, type Frame, sortedJson } from "./frames.ts";

type Options = Partial<ConverseRequest>;

function metadata({ usage }: Reply, { serviceTier, performanceConfig }: Options): object {
  const aliases = {
    cacheReadInputTokenCount: usage.cacheReadInputTokens,
    cacheWriteInputTokenCount: usage.cacheWriteInputTokens,
  };
  return {
    metrics: { latencyMs: 1 },
    serviceTier,
    performanceConfig,
    usage: { ...aliases, serverToolUsage: {}, ...usage },
  };
}

/** The pointers select from the model's native reply, whose shape differs when it is streamed. */
function ending(reply: Reply, options: Options, streamed: boolean): object {
  const stop = { stop_sequence: reply.stopSequence };
  const usage = { output_tokens_details: { thinking_tokens: reasoningTokens(reply) } };
  const native = streamed ? { delta: stop, usage } : { ...stop, usage };
  let fields: Json | undefined;
  for (const pointer of options.additionalModelResponseFieldPaths ?? []) {
    const keys = pointer.split("/").slice(1);
    const value = valueAt(native, keys);
    if (value === undefined) continue;
    fields = { ...fields, ...nestedAt(keys, value) };
  }
  return { stopReason: reply.stopReason, additionalModelResponseFields: fields };
}

function contentBlock(block: ReplyBlock): object {
  switch (block.kind) {
    case "text":
      return { text: wholeText(block) };
    case "reasoning":
      return { reasoningContent: { reasoningText: { text: wholeText(block), signature: block.signature } } };
    case "redacted":
      return { reasoningContent: { redactedContent: block.data } };
    case "tool":
      return { toolUse: { toolUseId: block.id, name: block.name, input: toolInput(block) } };
  }
}

export function renderConverseBody(reply: Reply, options: Options = {}): string {
  const message = { role: "assistant", content: reply.blocks.map(contentBlock) };
  return sortedJson({ output: { message }, ...ending(reply, options, false), ...metadata(reply, options) });
}

function* blockFrames(block: ReplyBlock, contentBlockIndex: number): Generator<Frame> {
  const frame = (delta: object): Frame => eventFrame("contentBlockDelta", { contentBlockIndex, delta });
  switch (block.kind) {
    case "text":
      yield* deltaFrames(block, (text) => frame({ text }));
      break;
    case "reasoning":
      yield* deltaFrames(block, (text) => frame({ reasoningContent: { text } }));
      if (block.signature) yield frame({ reasoningContent: { signature: block.signature } });
      break;
    case "redacted":
      yield frame({ reasoningContent: { redactedContent: block.data } });
      break;
    case "tool": {
      const start = { toolUse: { name: block.name, toolUseId: block.id } };
      yield eventFrame("contentBlockStart", { contentBlockIndex, start });
      yield* deltaFrames(block, (input) => frame({ toolUse: { input } }));
    }
  }
  yield eventFrame("contentBlockStop", { contentBlockIndex });
}

export function* renderConverseFrames(reply: Reply, options: Options = {}): Generator<Frame> {
  yield eventFrame("messageStart", { role: "assistant" });
  for (const [index, block] of reply.blocks.entries()) yield* blockFrames(block, index);
  yield eventFrame("messageStop", ending(reply, options, true));
  yield eventFrame("metadata", metadata(reply, options));
}
