import { type ErrorInReply, errorInReply, parseReplyJson } from "../../aws/errors.ts";
import { BytePattern } from "../../aws/event-stream/byte-pattern.ts";
import type { Finish } from "../../conversation/events.ts";
import type { BedrockUsage, Usage } from "../../core/usage.ts";
import { normaliseUsage, UNREPORTED_USAGE, withCacheCountedOnce } from "../../core/usage.ts";
import { eachField, fieldsOf } from "../../json/fields.ts";
import type { JsonObject } from "../../json/json.ts";
import { QUOTE, uncheckedClosingQuote } from "../../json/strings.ts";
import { type AnthropicUsage, anthropicUsage } from "../anthropic-ending.ts";
import { hasIntervened } from "../invoke-options.ts";

/** What is needed to bill a reply. It lives as long as the reply, so it holds nothing of the prompt. */
export interface ReplyShape {
  format: "converse" | "anthropic" | "other";
  makesText: boolean;
  inputTokens: number;
  units: Usage["units"];
  likelyTier: string | undefined;
  mayCountCacheTwice: boolean;
}

/** Reads what a stream costs from the frames that pass, and changes none of them. */
export interface Meter {
  /** About how much the model has written. */
  outputBytes: number;
  /** Until something more than the reply's opening has come, the call can be made again. */
  hasContent: boolean;
  /** Set by the frame that closes the reply. */
  finish?: Finish;
  read(type: string, bytes: Buffer, start: number, end: number, words: DataView): void;
  /** How the reply ends if nothing more comes. Undefined if it is not whole. */
  finishAtEnd(): Finish | undefined;
  usageSoFar?(): Usage | undefined;
}

export interface ConverseEnding {
  stopReason?: string;
  usage?: BedrockUsage;
  serviceTier?: { type?: string };
}

export function converseFinish(ending: ConverseEnding, shape: ReplyShape, streamed: boolean): Finish | undefined {
  const { stopReason, serviceTier } = ending;
  if (typeof stopReason !== "string") return undefined;
  let usage = ending.usage ? normaliseUsage(ending.usage) : UNREPORTED_USAGE;
  if (shape.mayCountCacheTwice) usage = withCacheCountedOnce(usage, shape.inputTokens, streamed);
  return { type: "finish", reason: stopReason.toLowerCase(), usage, details: { serviceTier } };
}

const COLON = 0x3a;

export class ConverseMeter implements Meter {
  outputBytes = 0;
  hasContent = false;
  finish: Finish | undefined;
  readonly #ending: ConverseEnding = {};

  constructor(private readonly shape: ReplyShape) {}

  read(type: string, bytes: Buffer, start: number, end: number): void {
    if (type === "messageStart") return;
    this.hasContent = true;
    if (type === "contentBlockDelta") this.outputBytes += firstStringLength(bytes, start, end);
    else if (type === "messageStop" || type === "metadata") {
      Object.assign(this.#ending, parseReplyJson(bytes.toString("utf8", start, end)));
      if (this.#ending.usage) this.finish = this.finishAtEnd();
    }
  }

  finishAtEnd(): Finish | undefined {
    return converseFinish(this.#ending, this.shape, true);
  }
}

/** The first string value of a delta is what it says. Bedrock's padding comes after it. */
function firstStringLength(bytes: Buffer, start: number, end: number): number {
  let at = start + 1;
  while (at < end && !(bytes[at] === QUOTE && bytes[at - 1] === COLON)) at++;
  return at < end ? Math.max(0, Math.min(uncheckedClosingQuote(bytes, at + 1), end) - at - 1) : 0;
}

/** Bedrock's own counts, which it gives for every model: in headers, or in a stream's last event. */
export function invokeUsage(
  count: (kind: "input" | "output" | "cacheRead" | "cacheWrite") => unknown,
): Usage | undefined {
  const [inputTokens, outputTokens, cacheReadInputTokens, cacheWriteInputTokens] = (
    ["input", "output", "cacheRead", "cacheWrite"] as const
  ).map((kind) => Number.parseInt(`${count(kind)}`, 10));
  if (!((inputTokens as number) >= 0)) return undefined;
  return normaliseUsage({
    inputTokens,
    outputTokens: outputTokens || 0,
    cacheReadInputTokens: cacheReadInputTokens || 0,
    cacheWriteInputTokens: cacheWriteInputTokens || 0,
  });
}

const METRICS = {
  input: "inputTokenCount",
  output: "outputTokenCount",
  cacheRead: "cacheReadInputTokenCount",
  cacheWrite: "cacheWriteInputTokenCount",
};

const PAYLOAD_OPENING = '{"bytes":"';
/** Thirty bytes, so its base64 is the same whatever follows. */
const ANTHROPIC_DELTA = new BytePattern(PAYLOAD_OPENING + btoa('{"type":"content_block_delta",'));
const EMPTY_DELTA_BYTES = '{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":""}}'.length;

/** For InvokeModel's stream, each frame of which holds one event of the model's own in base64. */
export class InvokeMeter implements Meter {
  outputBytes = 0;
  hasContent = false;
  finish: Finish | undefined;
  #metrics: Usage | undefined;
  #isBlocked = false;
  /** Anthropic's own counts tell more than Bedrock's: the lifetime of what was cached, and the cost of a compaction. */
  #counts: AnthropicUsage | undefined;
  #stopReason: string | undefined;

  constructor(private readonly shape: ReplyShape) {}

  read(type: string, bytes: Buffer, start: number, end: number, words: DataView): void {
    if (type !== "chunk") return;
    if (this.#counts && ANTHROPIC_DELTA.isWithin(words, start, end)) {
      const from = start + PAYLOAD_OPENING.length;
      const digits = bytes.indexOf(QUOTE, from) - from;
      this.outputBytes += Math.max(1, Math.floor(digits * 0.75) - EMPTY_DELTA_BYTES);
      this.hasContent = true;
      return;
    }
    const encoded = parseReplyJson(bytes.toString("utf8", start, end)).bytes;
    const text = Buffer.from(`${encoded}`, "base64").toString();
    this.#onEvent(text.trimStart().startsWith("{") ? parseReplyJson(text) : {});
  }

  finishAtEnd(): Finish | undefined {
    // Anthropic's clients need its closing event. A guardrail that answers in the model's place may give no counts.
    const isWhole = this.#isBlocked || (this.#metrics && !this.#counts);
    return isWhole ? this.#finishOf(this.#stopReason ?? "complete") : undefined;
  }

  usageSoFar(): Usage | undefined {
    return this.#metrics ?? (this.#counts && { ...anthropicUsage(this.#counts), estimated: true });
  }

  #onEvent(event: JsonObject): void {
    const metrics = event["amazon-bedrock-invocationMetrics"];
    if (metrics) this.#metrics = invokeUsage((kind) => fieldsOf(metrics)[METRICS[kind]]);
    this.#isBlocked ||= hasIntervened(event);
    if (this.shape.format === "anthropic") this.#onAnthropicEvent(event);
    else {
      this.hasContent ||= !event.messageStart;
      this.outputBytes += saidIn(event);
    }
  }

  #onAnthropicEvent({ type, message, delta, usage, error }: JsonObject): void {
    if (type === "error") throw errorInReply(fieldsOf(error) as ErrorInReply);
    const counts = Object.entries(fieldsOf(usage ?? fieldsOf(message).usage)).filter(([, count]) => count !== null);
    if (counts.length > 0) this.#counts = { ...this.#counts, ...Object.fromEntries(counts) };
    if (type === "message_start" || type === "ping") return;
    this.hasContent = true;
    if (type === "content_block_delta") this.outputBytes += saidIn(fieldsOf(delta));
    this.#stopReason = (fieldsOf(delta).stop_reason as string | null) ?? this.#stopReason;
    if (type === "message_stop") this.finish = this.#finishOf(this.#stopReason ?? "complete");
  }

  #finishOf(reason: string): Finish {
    const usage = fullerOf(this.#counts, this.#metrics);
    return { type: "finish", reason: this.#isBlocked ? "guardrail_intervened" : reason, usage };
  }
}

/** Older models' own counts can be incomplete, so they are taken only if they are no less than Bedrock's. */
export function fullerOf(counts: AnthropicUsage | undefined, bedrocks: Usage | undefined): Usage {
  const own = anthropicUsage(counts);
  return bedrocks && (own.estimated || own.total < bedrocks.total) ? bedrocks : own;
}

/** Keys whose strings are an event's envelope, in the formats that have one. */
const ENVELOPE =
  /^(id|model|object|type|role|event_type|obfuscation|service_tier|system_fingerprint|amazon-bedrock-.*)$/;

function saidIn(event: JsonObject): number {
  let length = 0;
  eachField(event, (key, value) => {
    if (ENVELOPE.test(key)) return false;
    if (typeof value === "string") length += value.length;
    return true;
  });
  return length;
}
