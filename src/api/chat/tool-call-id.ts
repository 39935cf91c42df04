import type { ReasoningContent } from "../../conversation/conversation.ts";
import { packReasoning, unpackReasoning } from "../reasoning-carrier.ts";

/**
 * A tool call's id is the only field that every Chat client echoes, so the signed reasoning before the call rides in
 * it. The real id comes first and the rest keeps to `[A-Za-z0-9_-]`, to survive clients that cut or clean ids.
 */
const MARK = "__rs1_";

export function idWithReasoning(id: string, reasoning: ReasoningContent[]): string {
  const signed = reasoning.filter((block) => block.redactedContent ?? block.reasoningText?.signature);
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
