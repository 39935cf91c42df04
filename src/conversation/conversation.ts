import type { ConverseStreamRequest } from "@aws-sdk/client-bedrock-runtime";
import type { Effort } from "../config/efforts.ts";
import type { JsonObject } from "../json/json.ts";
import type { RawArguments } from "../json/raw-arguments.ts";
import type { RawSchema } from "../json/raw-schema.ts";
import { headOf, type LongText } from "../json/raw-text.ts";
import type { Web } from "./web.ts";

/**
 * The one request type. Every API decodes into it. Blocks and tools already have Converse's wire shape, so sending
 * them is a single `JsonBody`. Nothing may change a Conversation: a retry translates it again.
 */
export interface Conversation {
  system: Block[];
  /** In the client's order and with its damage. */
  messages: Message[];
  /** In place of `messages` where Anthropic's `compaction` block cannot be sent: its summary, and what followed. */
  compacted?: Message[];
  tools: Tool[];
  toolChoice?: ToolChoice;
  parallelToolCalls?: boolean;
  stream: boolean;
  maxTokens?: number;
  temperature?: number;
  topP?: number;
  topK?: number;
  stop?: string[];
  reasoning?: ReasoningRequest;
  /** Anthropic's effort, which on its own models governs a reply without turning thinking on. */
  outputEffort?: Effort;
  jsonOutput?: JsonOutput;
  /** The oldest turns may be dropped if the context overflows. */
  truncates?: boolean;
  caching?: CachingRequest;
  options?: BedrockOptions;
  /** The client's own `additionalModelRequestFields`. They win over those that the gateway derives. */
  modelFields?: JsonObject;
  web?: Web;
  origin?: Origin;
}

/** What the client said that only an upstream of its own format can use. */
export type Origin = ChatOrigin | MessagesOrigin | ResponsesOrigin;

export interface ChatOrigin {
  api: "chat";
  fields: JsonObject;
}

export interface MessagesOrigin {
  api: "messages";
  /** The body as it came, for the fields that messages.toml lets through. */
  fields: JsonObject;
  contextEdits: { type: string }[];
  betas: string[];
}

export interface ResponsesOrigin {
  api: "responses";
  fields: JsonObject;
  summary?: string;
  text?: JsonObject;
  /** Absent when the Conversation is not what the client sent, as in a compaction, or the reply is for another API. */
  asSent?(): SentResponsesRequest;
}

export interface SentResponsesRequest {
  instructions?: LongText;
  tools?: object[];
  toolChoice?: unknown;
  /** Each item with the blocks that it was decoded to, which hold its loaded media and its reasoning. */
  input: { item: JsonObject; blocks: Block[] }[];
}

export interface Message {
  /** A system turn becomes user text in the same place, unless the model takes one there. */
  role: "user" | "assistant" | "system";
  content: Block[];
}

/** Whether a turn carries on a tool loop. */
export function answersCalls({ content }: Message): boolean {
  return content.some((block) => block.toolResult);
}

/** The user's last turn of their own. The running tool loop follows it. */
export function lastSpokenAt(messages: Message[]): number {
  return messages.findLastIndex((message) => message.role === "user" && !answersCalls(message));
}

export type CacheTtl = "5m" | "1h";
export const CACHE_MS: Record<CacheTtl, number> = { "5m": 300_000, "1h": 3_600_000 };
/** A client's cache marker. One without a lifetime leaves it to the gateway. */
export type CacheMarker = CacheTtl | "auto";

/** The lifetime that Anthropic's `cache_control` asks for. */
export function markerOf({ ttl }: { ttl?: string | null }): CacheMarker {
  return ttl === "1h" ? "1h" : ttl ? "5m" : "auto";
}

interface Cacheable {
  /** The client asked for a cache point after this. The cache policy turns it into a `cachePoint`. */
  cache?: CacheMarker;
  cachePoint?: { type: "default"; ttl?: "1h" };
}

/** Repair removes both of these on the way to any upstream but Anthropic's. */
export interface FromAnthropic {
  /** Anthropic's own form of a block or tool, where that says more. */
  original?: JsonObject;
  /** Set if there is no other form: the 400 for a request that cannot send the original. */
  unsupported?: { param: string; problem: string };
}

/** Has exactly one of its own keys, as in Converse. */
export interface Block extends Cacheable, FromAnthropic {
  text?: LongText;
  image?: Media;
  video?: Media;
  audio?: Media;
  document?: Document;
  /** Loading replaces it by one of the four above, or by a note. */
  attachment?: Attachment;
  /** The name that the user gave an image, a video or audio. Repair turns it into text. */
  fileName?: string;
  toolUse?: ToolUse;
  toolResult?: ToolResult;
  reasoningContent?: ReasoningContent;
}

/** What the client says about an image or a file. */
export interface MediaLabel {
  /** The request field, for errors. */
  param: string;
  kind: "image" | "file";
  mediaType?: string;
  name?: string;
  nameInUrl?: string;
  context?: string;
}

/** An image or a file that has not been looked at: its bytes, a link to them, or why there are none. */
export interface Attachment extends MediaLabel {
  base64?: LongText;
  url?: string;
  problem?: string;
  code?: "bad_request" | "unsupported";
  /** It is not for a text model, so it is not scaled down or converted. */
  keepsSize?: boolean;
}

export interface Media {
  format: string;
  source: MediaSource;
}

/** `bytes` is base64. */
export interface MediaSource {
  /** That of a text file. */
  text?: LongText;
  bytes?: LongText;
  s3Location?: { uri: string };
}

export interface Document extends Media {
  name: string;
  context?: string;
  citations?: { enabled: boolean };
}

export interface ToolUse {
  toolUseId: string;
  name: string;
  /** Any long string in it may be a RawText. */
  input: JsonObject | RawArguments;
}

export interface ToolResult {
  toolUseId: string;
  content: Block[];
  status?: "error";
}

export interface ReasoningContent {
  reasoningText?: { text: LongText; signature?: LongText };
  redactedContent?: string;
}

/** OpenAI's encrypted reasoning travels as a signature, which every API already carries through a tool loop. */
const ENCRYPTED_MARK = "mantle:";

export function encryptedSignature(id: string | null | undefined, encrypted: string): string {
  return `${ENCRYPTED_MARK}${id ?? ""}:${encrypted}`;
}

/** Undefined for a signature of any other kind. */
export function encryptedIn(given: LongText | undefined): { id?: string; encrypted: string } | undefined {
  if (given === undefined || headOf(given, ENCRYPTED_MARK.length) !== ENCRYPTED_MARK) return undefined;
  const signature = String(given);
  const idEnd = signature.indexOf(":", ENCRYPTED_MARK.length);
  return { id: signature.slice(ENCRYPTED_MARK.length, idEnd) || undefined, encrypted: signature.slice(idEnd + 1) };
}

/**
 * Redacted reasoning is opaque, so on its way to the client it is marked with the kind of model that made it: one that
 * signs its reasoning, or another. Base64 has no colon.
 */
const REDACTED_MARKS = ["gw-signing:", "gw-other:"] as const;

export function redactedMark(signs: boolean): string {
  return REDACTED_MARKS[signs ? 0 : 1];
}

/** Anthropic's clients get the blocks of its own models unmarked, so that Anthropic would take them back too. */
export function markedAsSigning(given: string): string {
  return REDACTED_MARKS.some((mark) => given.startsWith(mark)) ? given : redactedMark(true) + given;
}

/** The data as the model gave it, or undefined if the other kind made it. Without a mark, it may be from either. */
export function redactedFor(signs: boolean, given: string): string | undefined {
  if (given.startsWith(redactedMark(!signs))) return undefined;
  return given.startsWith(redactedMark(signs)) ? given.slice(redactedMark(signs).length) : given;
}

/** Has `toolSpec` or `systemTool`. */
export interface Tool extends Cacheable, FromAnthropic {
  /** Offered only through its `original`: a deferred tool that has not been found yet, or the search for one. */
  isHidden?: boolean;
  toolSpec?: ToolSpec;
  /** A tool that Bedrock runs itself. */
  systemTool?: { name: string };
}

export interface ToolSpec {
  name: string;
  description?: LongText;
  inputSchema: { json: JsonObject | RawSchema };
  strict?: boolean;
}

export type ToolChoice = "auto" | "none" | "required" | { name: string };

/** An effort, a budget, or neither for "think as the model sees fit". Each converts to the form a model takes. */
export interface ReasoningRequest {
  effort?: Effort;
  budgetTokens?: number;
  display?: string;
}

/** Without a schema, any JSON object will do. */
export interface JsonOutput {
  name?: string;
  description?: string;
  schema?: JsonObject;
  /** The client asked for strict mode. Only a forwarded request says so; elsewhere the schema decides. */
  strict?: boolean;
}

export interface CachingRequest {
  /** Governs the tools too. */
  system?: boolean;
  messages?: boolean;
  ttl?: CacheTtl;
}

/** Bedrock's own per-call features, in Converse's wire shape. */
export type BedrockOptions = Pick<
  ConverseStreamRequest,
  "guardrailConfig" | "serviceTier" | "performanceConfig" | "requestMetadata"
>;

/** Whether a tool is one of Anthropic's own, which have a type instead of a schema. */
export function isBuiltIn(original: JsonObject | undefined): original is JsonObject & { type: string } {
  return typeof original?.type === "string" && original.type !== "" && original.type !== "custom";
}
