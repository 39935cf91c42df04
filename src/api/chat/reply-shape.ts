import type { Settings } from "../../config/settings.ts";
import type { Conversation } from "../../conversation/conversation.ts";
import type { Citation, Finish } from "../../conversation/events.ts";
import { finishReason } from "../openai-fields.ts";
import { wantsUsage } from "../openai-stream.ts";
import { usesFunctions } from "./decode.ts";
import { customToolName } from "./decode-tools.ts";
import type { ChatRequest } from "./schema.ts";

/** How a request wants its reply written. It outlives the request, so it keeps none of the prompt. */
export interface ReplyShape {
  model: string;
  /** `hidden`: the content must be JSON and nothing else, and the client did not ask for the field. */
  reasoning: "think" | "field" | "hidden";
  includeUsage: boolean;
  usesFunctions: boolean;
  customTools: string[];
  /** Signed reasoning is worth keeping only if a call can follow it. */
  hasTools: boolean;
  /** Bedrock's own tools cite web pages, and an annotation needs its place in the text. */
  mayCite: boolean;
}

export function replyShape(body: ChatRequest, conversation: Conversation, settings: Settings): ReplyShape {
  const format = body.reasoning_format ?? settings.REASONING_FORMAT;
  return {
    model: body.model || settings.DEFAULT_MODEL,
    reasoning: format === "think" && conversation.jsonOutput ? "hidden" : format,
    includeUsage: wantsUsage(body.stream_options),
    usesFunctions: usesFunctions(body),
    customTools: body.tools?.map(customToolName).filter((name) => name !== undefined) ?? [],
    hasTools: conversation.tools.length > 0,
    mayCite: conversation.tools.some((tool) => tool.systemTool),
  };
}

export function chatFinishReason(finish: Finish, calledTools: boolean, shape: ReplyShape): string {
  const reason = finishReason(finish, calledTools);
  return reason === "tool_calls" && shape.usesFunctions ? "function_call" : reason;
}

/** Chat has annotations only for web pages. Text cited from a document is ordinary content. */
export function annotationsOf(citations: Citation["citation"][], start_index: number, end_index: number): object[] {
  return citations.flatMap(({ title, location }) => {
    const { url, domain } = location?.web ?? {};
    return url
      ? [{ type: "url_citation", url_citation: { url, title: title ?? domain ?? url, start_index, end_index } }]
      : [];
  });
}
