import type { JsonObject } from "../json/json.ts";
import { RawArguments } from "../json/raw-arguments.ts";
import { RawSchema } from "../json/raw-schema.ts";
import { escapedBytes, RawText } from "../json/raw-text.ts";
import type { Block, MediaSource, Tool } from "./conversation.ts";
import { mediaOf } from "./media/formats.ts";

/** What a picture of ordinary size costs. Other media are taken to cost as much. */
export const MEDIA_TOKENS = 1600;

/** A text of more bytes, as JSON, is past any floor, so it need not be read. */
const SURELY_ENOUGH_BYTES = 65_536;
/** That of a `\u` escape. */
const MOST_BYTES_PER_CHAR = 6;

/**
 * Leans high, for deciding on cache points: one just under the floor costs nothing, while a missed one costs the
 * whole prompt. Code runs to a token every three bytes, and Chinese to more than one a character. What is not text
 * is counted as its JSON.
 */
function generousTokens(value: unknown): number {
  if (value instanceof RawText && value.length > SURELY_ENOUGH_BYTES) return value.length / 3;
  if (value instanceof RawArguments) return generousTokens(value.toJSON());
  if (value instanceof RawText || value instanceof RawSchema) {
    const tokens =
      value.notes?.tokens ?? (value instanceof RawText ? tokensIn(String(value)) : generousTokens(value.toJSON()));
    if (value.notes) value.notes.tokens = tokens;
    return tokens;
  }
  // It must count as it would unread, or a cut that is made by these counts would move from one turn to the next.
  if (typeof value === "string" && value.length * MOST_BYTES_PER_CHAR > SURELY_ENOUGH_BYTES) {
    const bytes = Buffer.byteLength(escapedBytes(value));
    if (bytes > SURELY_ENOUGH_BYTES) return bytes / 3;
  }
  if (typeof value !== "object" || value === null) return tokensIn(String(value));
  // Quotes and separators come to about a token for each key and value.
  if (Array.isArray(value)) return value.reduce((sum: number, item) => sum + 1 + generousTokens(item), 0);
  let tokens = 0;
  for (const key in value) {
    const item = (value as JsonObject)[key];
    if (item !== undefined) tokens += 2 + generousTokens(key) + generousTokens(item);
  }
  return tokens;
}

function tokensIn(text: string): number {
  const bytes = Buffer.byteLength(text);
  return bytes / 3 + (bytes - text.length) / 4;
}

export function generousBlockTokens(block: Block & Tool): number {
  if (block.text !== undefined) return generousTokens(block.text);
  if (block.toolResult) return block.toolResult.content.reduce((sum, part) => sum + generousBlockTokens(part), 16);
  const media = mediaOf(block);
  if (!media) return generousTokens(block.original ? { ...block, original: undefined } : block);
  if (media.source.text !== undefined) return generousTokens(media.source.text);
  return block.image ? MEDIA_TOKENS : Math.max(MEDIA_TOKENS, (media.source.bytes?.length ?? 0) / 4);
}

/** A fair guess, for a call that Bedrock did not count. */
export function likelyTokens(bytes: number): number {
  return Math.ceil(bytes / 4);
}

/** The largest images cost about this much. */
const MOST_IMAGE_TOKENS = 5000;
/** For what Bedrock adds to a prompt, such as its instructions for tools. */
const MOST_ADDED_TOKENS = 2000;
/** A small file can fill the largest context window. */
const MOST_FILE_TOKENS = 1_100_000;
/** A page of a PDF costs up to 3,000 tokens and is seldom under 6 KB. Most models take a hundred pages. */
const BASE64_PER_FILE_TOKEN = 8 / 3;
const HUNDRED_PAGES_TOKENS = 300_000;

export interface PromptSize {
  inputTokens: number;
  mostInputTokens: number;
  /** What its files may cost beyond `inputTokens`, leaning high. */
  unseenTokens: number;
}

/** Tallies the media in a request body, whose base64 says little about what it costs. */
export class MediaTally {
  #images = 0;
  #files = 0;
  #base64Bytes = 0;
  #fileTokens = 0;

  add({ image }: Block, { bytes }: MediaSource): void {
    const length = bytes?.length ?? 0;
    this.#base64Bytes += length;
    if (image) this.#images++;
    else {
      this.#files++;
      this.#fileTokens += bytes ? length / BASE64_PER_FILE_TOKEN : HUNDRED_PAGES_TOKENS;
    }
  }

  /** No token is shorter than a byte, which gives the upper bound. */
  sizeOf(body: { length: number }): PromptSize {
    const textBytes = Math.max(0, Math.ceil(body.length - this.#base64Bytes));
    const most = textBytes + MOST_ADDED_TOKENS + this.#images * MOST_IMAGE_TOKENS;
    return {
      inputTokens: likelyTokens(textBytes) + (this.#images + this.#files) * MEDIA_TOKENS,
      mostInputTokens: this.#files > 0 ? Math.max(most, MOST_FILE_TOKENS) : most,
      unseenTokens: Math.ceil(Math.min(this.#fileTokens, HUNDRED_PAGES_TOKENS)),
    };
  }
}
