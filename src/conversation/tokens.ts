import type { Block, Tool } from "./conversation.ts";

/** What a picture of ordinary size costs. Other media are taken to cost as much. */
export const MEDIA_TOKENS = 1600;

/**
 * Leans high, for deciding on cache points: one just under the floor costs nothing, while a missed one costs the
 * whole prompt. Code runs to a token every three bytes, and Chinese to more than one a character.
 */
export function generousTokens(text: string): number {
  const bytes = Buffer.byteLength(text);
  return Math.ceil(bytes / 3 + (bytes - text.length) / 4);
}

export function generousBlockTokens(block: Block & Tool): number {
  if (block.text !== undefined) return generousTokens(block.text);
  if (block.toolResult) return block.toolResult.content.reduce((sum, part) => sum + generousBlockTokens(part), 16);
  const media = block.image ?? block.document ?? block.video ?? block.audio;
  if (!media) return generousTokens(JSON.stringify(block));
  return block.image ? MEDIA_TOKENS : Math.max(MEDIA_TOKENS, (media.source.bytes?.length ?? 0) / 4);
}

/** A fair guess, for a call that Bedrock did not count. */
export function likelyTokens(bytes: number): number {
  return Math.ceil(bytes / 4);
}

/** Tallies the media in a request body, whose base64 says nothing about what it costs. */
export class MediaTally {
  #count = 0;
  #bytes = 0;

  add(base64: string | undefined): void {
    this.#count++;
    this.#bytes += base64?.length ?? 0;
  }

  likelyTokensOf(body: Uint8Array): number {
    return likelyTokens(Math.max(0, body.length - this.#bytes)) + this.#count * MEDIA_TOKENS;
  }
}
