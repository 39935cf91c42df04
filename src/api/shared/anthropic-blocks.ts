import type { Static } from "@sinclair/typebox";
import { Type } from "@sinclair/typebox";
import type { Block, MediaLabel } from "../../conversation/conversation.ts";
import { markedAsSigning, markerOf } from "../../conversation/conversation.ts";
import { mediaFromBase64, mediaFromUrl, unusable } from "../../conversation/media/attachments.ts";
import { STORED_FILE } from "../../conversation/media/downloads.ts";
import { blockOf } from "../../conversation/media/formats.ts";
import { badRequest } from "../../core/errors.ts";
import { checked, maybe } from "../../core/schema.ts";
import { isText, joinTexts } from "../../json/raw-text.ts";
import { newId } from "./openai-reply.ts";
import { Anything, CacheControl, CallId, Flag, Label, LongText, Text, withinMaxParts } from "./schema-parts.ts";
import { toolInput } from "./tool-input.ts";

/** One loose shape for all kinds of block, which the decoders tell apart by `type`. */
export const BlockSchema = Type.Object({
  type: Text,
  text: maybe(LongText),
  source: maybe(
    Type.Union([
      Type.Object({
        type: Text,
        media_type: maybe(Text),
        data: maybe(LongText),
        url: maybe(Text),
        file_id: maybe(Text),
        content: Anything,
      }),
      Text,
    ]),
  ),
  title: maybe(Text),
  context: maybe(Text),
  id: maybe(CallId),
  name: maybe(Label),
  input: Anything,
  tool_use_id: maybe(CallId),
  tool_name: maybe(Label),
  tool: maybe(Type.Object({ name: maybe(Label), definition: Anything })),
  content: Anything,
  is_error: Flag,
  thinking: maybe(LongText),
  signature: maybe(LongText),
  data: maybe(Text),
  cache_control: CacheControl,
});

export type AnthropicBlock = Static<typeof BlockSchema>;

/** The keys that a Block has room for. One with any other keeps its original, since messages.toml may list that key. */
const USUAL_KEYS = new Set([
  ...["type", "cache_control", "text", "source", "id", "name", "input"],
  ...["tool_use_id", "content", "is_error", "thinking", "signature", "data"],
]);

/** Decodes one of Anthropic's content blocks. Some clients send these to OpenAI's APIs too. */
export function decodeAnthropicBlock(given: unknown, param: string): Block {
  return decodeCheckedBlock(checked(BlockSchema, given, param), param);
}

export function decodeCheckedBlock(block: AnthropicBlock, param: string): Block {
  const decoded = decodeByType(block, param);
  if (block.cache_control) decoded.cache = markerOf(block.cache_control);
  for (const key in block) if (!USUAL_KEYS.has(key)) decoded.original ??= block;
  return decoded;
}

function decodeByType(block: AnthropicBlock, param: string): Block {
  switch (block.type) {
    case "text":
      return { text: block.text ?? "" };
    case "tool_use":
      return {
        toolUse: { toolUseId: upstreamToolId(block.id), name: block.name ?? "", input: toolInput(block.input) },
      };
    case "tool_result": {
      const content = decodeParts(block.content, `${param}.content`);
      const status = block.is_error ? "error" : undefined;
      return { toolResult: { toolUseId: upstreamToolId(block.tool_use_id), content, status } };
    }
    case "thinking":
      return {
        reasoningContent: { reasoningText: { text: block.thinking ?? "", signature: block.signature || undefined } },
      };
    case "redacted_thinking":
      return { reasoningContent: { redactedContent: markedAsSigning(block.data ?? "") } };
    case "image":
      return decodeSource(block, { param, kind: "image" });
    case "document":
      return decodeDocument(block, param);
    case "search_result":
      return quoted(block, block.content, (content) => ({ ...block, content }), param);
    case "tool_reference":
      return { text: toolAvailable(block.tool_name), original: block };
    case "compaction":
      return { text: joinTexts(decodeParts(block.content, `${param}.content`), "\n"), original: block };
    default:
      // What a server tool did earlier in the conversation.
      if (/_tool_(use|result)$/.test(block.type))
        return { text: JSON.stringify(block, withoutOpaqueParts), original: block };
      return onlyOriginal(block, `${param}.type`, "is not a kind of content that Bedrock takes");
  }
}

/** Its text is never sent: it only gives the block a place in its turn. */
function onlyOriginal(original: AnthropicBlock, param: string, problem: string): Block {
  return { text: "(unsupported)", original, unsupported: { param, problem } };
}

function decodeDocument(block: AnthropicBlock, param: string): Block {
  const { source, title, context } = block;
  if (typeof source === "object" && source?.type === "content")
    return quoted(
      block,
      source.content,
      (content) => ({ ...block, source: { type: "content", content } }),
      `${param}.source`,
    );
  return decodeSource(block, { param, kind: "file", name: title ?? undefined, context: context || undefined });
}

/** A source that is made of blocks, which only Anthropic's format has. A marker inside it moves to the whole. */
function quoted(
  block: AnthropicBlock,
  content: unknown,
  rebuilt: (content: unknown) => AnthropicBlock,
  param: string,
): Block {
  const { type, title, source } = block;
  const parts = decodeParts(content, `${param}.content`);
  const unmarked = Array.isArray(content)
    ? content.map(({ cache_control, ...part }) => part)
    : parts.map(({ text }) => ({ type: "text", text }));
  const original = rebuilt(unmarked);
  const label = JSON.stringify([title, source].filter((part) => typeof part === "string").join(", "));
  const decoded = parts.every(({ text, unsupported }) => text !== undefined && !unsupported)
    ? { text: `<${type} name=${label}>\n${joinTexts(parts, "\n")}\n</${type}>`, original }
    : onlyOriginal(original, `${param}.content`, "may hold only text for this model");
  const cache = parts.findLast((part) => part.cache)?.cache;
  return cache ? { ...decoded, cache } : decoded;
}

function decodeSource({ source }: AnthropicBlock, given: MediaLabel): Block {
  const { type, data, url, media_type, file_id } =
    typeof source === "object" && source ? source : ({} as Record<string, undefined>);
  if (url) return mediaFromUrl(url, given);
  if (!isText(data)) return storedFile(file_id, { ...given, param: `${given.param}.source` });
  const label = { ...given, mediaType: media_type ?? undefined };
  return type === "text" && label.kind === "file"
    ? blockOf("txt", { text: data }, label)
    : mediaFromBase64(data, label);
}

/** For a file that is named by its id. */
export function storedFile(id: string | null | undefined, label: MediaLabel): Block {
  return id
    ? { attachment: { ...label, url: STORED_FILE + id } }
    : unusable(label, "must hold the data, a URL or a file_id");
}

function decodeParts(content: unknown, param: string): Block[] {
  if (content === undefined || content === null) return [];
  if (!Array.isArray(content)) return [{ text: isText(content) ? content : JSON.stringify(content) }];
  return withinMaxParts(content, param).map((part, index) => {
    const block = decodeAnthropicBlock(part, `${param}[${index}]`);
    if (block.toolUse || block.toolResult || block.reasoningContent)
      throw badRequest(`${param}[${index}].type`, "cannot stand inside another block");
    return block;
  });
}

export function toolAvailable(name: string | null | undefined): string {
  return `The tool ${name} is now available.`;
}

function withoutOpaqueParts(key: string, value: unknown): unknown {
  return key === "cache_control" || key.startsWith("encrypted_") ? undefined : value;
}

const PREFIX = "toolu_gw_";

const WRAPPED_AT = PREFIX.length + 12;

/** Some models number their calls, and start again in each reply. */
const NUMBERED = /[_-]\d{1,3}$/;

/** Anthropic's clients need ids that are plain and unique in a conversation. Any other is wrapped in one that is. */
export function clientToolId(id: string): string {
  if (/^[\w-]+$/.test(id) && !NUMBERED.test(id)) return id;
  return newId(PREFIX).slice(0, WRAPPED_AT) + Buffer.from(id).toString("base64url");
}

/** The id as the model gave it. */
function upstreamToolId(id: string | null | undefined): string {
  return id?.startsWith(PREFIX) ? Buffer.from(id.slice(WRAPPED_AT), "base64url").toString() : (id ?? "");
}
