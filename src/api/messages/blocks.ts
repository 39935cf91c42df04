import { type Static, Type } from "@sinclair/typebox";
import type { Block } from "../../conversation/conversation.ts";
import { unsupported } from "../../conversation/errors.ts";
import { type MediaLabel, mediaFromBase64, mediaFromUrl } from "../../conversation/media.ts";
import { checked } from "../../server/body.ts";
import { markCache } from "../bedrock-fields.ts";
import { CacheControl, Flag, maybe, Text } from "../schema-parts.ts";
import { toolInput } from "../tool-input.ts";

const BlockSchema = Type.Object({
  type: Text,
  text: maybe(Text),
  source: maybe(
    Type.Union([Type.Object({ type: Text, media_type: maybe(Text), data: maybe(Text), url: maybe(Text) }), Text]),
  ),
  title: maybe(Text),
  id: maybe(Text),
  name: maybe(Text),
  input: Type.Optional(Type.Unknown()),
  tool_use_id: maybe(Text),
  content: Type.Optional(Type.Unknown()),
  is_error: Flag,
  thinking: maybe(Text),
  signature: maybe(Text),
  data: maybe(Text),
  cache_control: CacheControl,
});
type AnthropicBlock = Static<typeof BlockSchema>;

/** Decodes one of Anthropic's content blocks. Some clients send these to Chat too. */
export function decodeAnthropicBlock(given: unknown, param: string): Block {
  const block = checked(BlockSchema, given, param);
  const decoded = decodeByType(block, param);
  markCache([decoded], block.cache_control);
  return decoded;
}

function decodeByType(block: AnthropicBlock, param: string): Block {
  switch (block.type) {
    case "text":
      return { text: block.text ?? "" };
    case "image":
      return decodeSource(block, { param, kind: "image" });
    case "document":
      return decodeSource(block, { param, kind: "file", name: block.title ?? undefined });
    case "tool_use":
      return { toolUse: { toolUseId: block.id ?? "", name: block.name ?? "", input: toolInput(block.input) } };
    case "tool_result": {
      const content = decodeResultContent(block.content, `${param}.content`);
      return {
        toolResult: { toolUseId: block.tool_use_id ?? "", content, status: block.is_error ? "error" : undefined },
      };
    }
    case "thinking":
      return {
        reasoningContent: { reasoningText: { text: block.thinking ?? "", signature: block.signature || undefined } },
      };
    case "redacted_thinking":
      return { reasoningContent: { redactedContent: block.data ?? "" } };
    default:
      throw unsupported(`${param}.type`, "is not a kind of content that Bedrock takes");
  }
}

function decodeSource({ source }: AnthropicBlock, label: MediaLabel): Block {
  const { type, data, url, media_type } =
    typeof source === "object" && source ? source : ({} as Record<string, undefined>);
  if (url) return mediaFromUrl(url, label);
  if (typeof data !== "string")
    throw unsupported(`${label.param}.source`, "must hold the data or a URL; the gateway stores no files");
  return mediaFromBase64(type === "text" ? Buffer.from(data).toString("base64") : data, {
    ...label,
    mediaType: media_type ?? undefined,
  });
}

function decodeResultContent(content: unknown, param: string): Block[] {
  if (content === undefined || content === null) return [];
  if (!Array.isArray(content)) return [{ text: typeof content === "string" ? content : JSON.stringify(content) }];
  return content.map((part, index) => decodeAnthropicBlock(part, `${param}[${index}]`));
}
