import type { ReasoningContent } from "../../conversation/conversation.ts";
import { isSignedReasoning } from "../../conversation/events.ts";
import { isObject } from "../../json/json.ts";
import { parseEmbedded } from "./embedded-json.ts";

/**
 * Packs signed reasoning into text that a client echoes. It needs no key: Bedrock checks the signature itself, and a
 * client could send the same block through the Messages API. The checksum catches a client that cuts or alters it.
 */
export function packReasoning(blocks: ReasoningContent[]): string | undefined {
  const payload = Buffer.from(JSON.stringify(blocks)).toString("base64url");
  return payload.length > MAX_CARRIER_CHARS ? undefined : checksum(payload) + payload;
}

/** Nothing, for text that is mangled, too long or not the gateway's. */
export function unpackReasoning(packed: string): ReasoningContent[] {
  const payload = packed.slice(CHECKSUM_CHARS);
  if (payload.length > MAX_CARRIER_CHARS || !packed.startsWith(checksum(payload))) return [];
  const blocks = parseEmbedded(Buffer.from(payload, "base64url").toString());
  return Array.isArray(blocks) ? blocks.flatMap(wellFormed) : [];
}

/** Room for the longest thinking that any model's output ceiling allows. */
const MAX_CARRIER_CHARS = 1024 * 1024;
const CHECKSUM_CHARS = 8;

function checksum(payload: string): string {
  return Bun.hash.crc32(payload).toString(16).padStart(CHECKSUM_CHARS, "0");
}

function wellFormed(block: unknown): ReasoningContent[] {
  if (!isObject(block)) return [];
  if (typeof block.redactedContent === "string") return [{ redactedContent: block.redactedContent }];
  const { text, signature } = isObject(block.reasoningText) ? block.reasoningText : ({} as Record<string, unknown>);
  if (typeof text !== "string") return [];
  return [{ reasoningText: { text, signature: typeof signature === "string" ? signature : undefined } }];
}

/**
 * A tool call's id is the only field that every Chat client echoes, so the signed reasoning before the call rides in
 * it. The real id comes first and the rest keeps to `[A-Za-z0-9_-]`, to survive clients that cut or clean ids.
 */
const MARK = "__rs1_";

export function idWithReasoning(id: string, reasoning: ReasoningContent[]): string {
  const signed = reasoning.filter(isSignedReasoning);
  const packed = signed.length > 0 && packReasoning(signed);
  return packed ? id + MARK + packed : id;
}

export function plainId(id: string): string {
  const at = id.indexOf(MARK);
  return at < 0 ? id : id.slice(0, at);
}

export function reasoningIn(id: string): ReasoningContent[] {
  const at = id.indexOf(MARK);
  return at < 0 ? [] : unpackReasoning(id.slice(at + MARK.length));
}

/** Tells the gateway's `encrypted_content` from another vendor's. */
const REASONING = "bgw-reasoning-1:";

export function sealReasoning(reasoning: ReasoningContent): string | undefined {
  const packed = packReasoning([reasoning]);
  return packed && REASONING + packed;
}

export function isOwnReasoning(encrypted: string): boolean {
  return encrypted.startsWith(REASONING);
}

export function unsealReasoning(encrypted: string): ReasoningContent[] {
  return isOwnReasoning(encrypted) ? unpackReasoning(encrypted.slice(REASONING.length)) : [];
}
