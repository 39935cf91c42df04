import { type Static, Type } from "@sinclair/typebox";
import { choice, closed, Json, oneKeyOf, optional } from "./shape.ts";

const Text = Type.String();
const FilledText = Type.String({ minLength: 1 });
const Fraction = Type.Number({ minimum: 0, maximum: 1 });
const ToolName = Type.String({ minLength: 1, maxLength: 64, pattern: "^[a-zA-Z0-9_-]+$" });
const ToolUseId = Type.String({ minLength: 1, maxLength: 64, pattern: "^[a-zA-Z0-9_.:-]+$" });
const CachePoint = closed({ type: Type.Literal("default"), ...optional({ ttl: choice("5m", "1h") }) });
const METADATA_CHARACTER = "[a-zA-Z0-9\\s:_@$#=/+,.-]";

const location = {
  bytes: Type.String({ minLength: 1, pattern: "^[A-Za-z0-9+/]*={0,2}$" }),
  s3Location: closed({ uri: Type.String({ pattern: "^s3://.+$" }), ...optional({ bucketOwner: Text }) }),
};
const Source = oneKeyOf(location);

const content = {
  text: Text,
  image: closed({ format: choice("png", "jpeg", "gif", "webp"), source: Source }),
  video: closed({
    format: choice("mp4", "mov", "mkv", "webm", "flv", "mpeg", "mpg", "wmv", "three_gp"),
    source: Source,
  }),
  document: closed({
    name: Type.String({ minLength: 1, maxLength: 200 }),
    source: oneKeyOf({ ...location, text: Text, content: Type.Array(closed({ text: Text })) }),
    ...optional({
      format: choice("pdf", "csv", "doc", "docx", "xls", "xlsx", "html", "txt", "md"),
      context: Text,
      citations: closed({ enabled: Type.Boolean() }),
    }),
  }),
  searchResult: Json,
  cachePoint: CachePoint,
};

const Block = oneKeyOf({
  ...content,
  audio: closed({ format: FilledText, source: Source }),
  toolUse: closed({ toolUseId: ToolUseId, name: ToolName, input: Type.Unknown(), ...optional({ type: Text }) }),
  toolResult: closed({
    toolUseId: ToolUseId,
    content: Type.Array(oneKeyOf({ ...content, json: Type.Unknown() })),
    ...optional({ status: choice("success", "error"), type: Text }),
  }),
  reasoningContent: oneKeyOf({
    reasoningText: closed({ text: Text, ...optional({ signature: Text }) }),
    redactedContent: FilledText,
  }),
  guardContent: Json,
  citationsContent: Json,
  toolAddition: Json,
  toolRemoval: Json,
});

const Message = closed({ role: choice("user", "assistant", "system"), content: Type.Array(Block) });

const Tool = oneKeyOf({
  toolSpec: closed({
    name: ToolName,
    inputSchema: closed({ json: Type.Unknown() }),
    ...optional({ description: FilledText, strict: Type.Boolean() }),
  }),
  systemTool: closed({ name: ToolName }),
  cachePoint: CachePoint,
});

const ToolChoice = oneKeyOf({ auto: closed({}), any: closed({}), tool: closed({ name: ToolName }) });

const TextFormat = closed({
  type: Type.Literal("json_schema"),
  structure: closed({ jsonSchema: closed({ schema: Text, ...optional({ name: Text, description: Text }) }) }),
});

export const ConverseRequest = closed({
  messages: Type.Array(Message),
  ...optional({
    system: Type.Array(oneKeyOf({ text: FilledText, guardContent: Json, cachePoint: CachePoint })),
    inferenceConfig: closed(
      optional({
        maxTokens: Type.Integer({ minimum: 1 }),
        temperature: Fraction,
        topP: Fraction,
        stopSequences: Type.Array(FilledText, { maxItems: 2500 }),
      }),
    ),
    toolConfig: closed({ tools: Type.Array(Tool, { minItems: 1 }), ...optional({ toolChoice: ToolChoice }) }),
    outputConfig: closed(optional({ textFormat: TextFormat, effort: choice("low", "medium", "high", "xhigh", "max") })),
    additionalModelRequestFields: Json,
    additionalModelResponseFieldPaths: Type.Array(Type.String({ pattern: "^/.*$" }), { maxItems: 10 }),
    guardrailConfig: closed({
      guardrailIdentifier: FilledText,
      guardrailVersion: Type.String({ pattern: "^([1-9][0-9]{0,7}|DRAFT)$" }),
      ...optional({
        trace: choice("enabled", "disabled", "enabled_full"),
        streamProcessingMode: choice("sync", "async"),
      }),
    }),
    serviceTier: closed({ type: choice("default", "flex", "priority", "reserved") }),
    performanceConfig: closed({ latency: choice("standard", "optimized") }),
    requestMetadata: Type.Record(
      Type.String({ pattern: `^${METADATA_CHARACTER}{1,256}$` }),
      Type.String({ pattern: `^${METADATA_CHARACTER}{0,256}$` }),
      { minProperties: 1, maxProperties: 16, additionalProperties: false },
    ),
    promptVariables: Json,
    projectIdentifier: Text,
  }),
});

export type ConverseRequest = Static<typeof ConverseRequest>;
export type Message = Static<typeof Message>;
export type Tool = Static<typeof Tool>;
export type ToolChoice = Static<typeof ToolChoice>;
export type Block = Static<typeof Block> & { json?: unknown };
export type CachePoint = Static<typeof CachePoint>;
export type ToolSpec = NonNullable<Tool["toolSpec"]>;
