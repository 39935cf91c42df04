import type { ReasoningContent } from "../../conversation/conversation.ts";
import { packReasoning, unpackReasoning } from "../reasoning-carrier.ts";

/** These tell the gateway's `encrypted_content` from another vendor's. */
const REASONING = "bgw-reasoning-1:";
const SUMMARY = "bgw-summary-1:";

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

/** The summary that a `compaction` item carries in place of the history. */
export function sealSummary(summary: string): string {
  return SUMMARY + Buffer.from(summary).toString("base64url");
}

export function unsealSummary(encrypted: string): string | undefined {
  if (!encrypted.startsWith(SUMMARY)) return undefined;
  return Buffer.from(encrypted.slice(SUMMARY.length), "base64url").toString();
}
