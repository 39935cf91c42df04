import type { ReasoningContent } from "../conversation/conversation.ts";
import { Delta } from "../conversation/delta.ts";
import type { Citation, ReplySink } from "../conversation/events.ts";
import { ConverseBlocks, type ConverseEnding, type ConverseToolUse } from "./converse-blocks.ts";
import { brokenReply } from "./errors.ts";
import { parseReplyJson, type ReplyReader } from "./reader.ts";

interface OutputBlock {
  text?: string;
  toolUse?: ConverseToolUse;
  reasoningContent?: ReasoningContent;
  citationsContent?: { content?: { text?: string }[]; citations?: Citation["citation"][] };
}

interface ConverseBody extends ConverseEnding {
  output?: { message?: { content?: OutputBlock[] } };
}

/** Reads an unstreamed Converse reply into the events that its stream would have given. */
export function converseReplyReader(sink: ReplySink): ReplyReader {
  return {
    push(chunk: Buffer): void {
      const body = parseReplyJson<ConverseBody>(chunk.toString());
      // AWS answers some unroutable requests with a 200.
      if (typeof body.stopReason !== "string") throw brokenReply("is not a Converse reply");
      const blocks = new ConverseBlocks(sink);
      for (const block of body.output?.message?.content ?? []) readBlock(block, blocks);
      blocks.finish(body);
    },
    end(): void {},
  };
}

function readBlock({ text, toolUse, reasoningContent, citationsContent }: OutputBlock, blocks: ConverseBlocks): void {
  if (text) blocks.delta("text", Delta.of(text));
  else if (toolUse) {
    blocks.startTool(toolUse);
    blocks.delta("tool", Delta.of(JSON.stringify(toolUse.input ?? {})));
  } else if (reasoningContent) {
    const { reasoningText, redactedContent } = reasoningContent;
    if (reasoningText?.text) blocks.delta("reasoning", Delta.of(reasoningText.text));
    if (reasoningText?.signature) blocks.signature(reasoningText.signature);
    if (redactedContent) blocks.redacted(redactedContent);
  } else if (citationsContent) {
    for (const citation of citationsContent.citations ?? []) blocks.citation(citation);
    for (const part of citationsContent.content ?? []) blocks.delta("text", Delta.of(part.text ?? ""));
  }
  blocks.end();
}
