import { answersCalls, type Conversation, type Message } from "./conversation.ts";
import { generousBlockTokens } from "./tokens.ts";

/**
 * The conversation less its oldest sixth to third, or undefined if only its last turn is left. The amount is a power
 * of two, so the cut stays in one place for many turns and the rest is read from the cache.
 */
export function withoutOldestTurns(conversation: Conversation): Conversation | undefined {
  const { messages, origin } = conversation;
  const sizes = messages.map(({ content }) => content.reduce((sum, block) => sum + generousBlockTokens(block), 1));
  const total = sizes.reduce((sum, size) => sum + size, 0);
  const enough = 2 ** Math.floor(Math.log2(total / 3));
  let cut = 0;
  for (let at = 1, dropped = 0; at < messages.length; at++) {
    dropped += sizes[at - 1] as number;
    if (!opensTurn(messages[at - 1] as Message, messages[at] as Message)) continue;
    cut = at;
    if (dropped >= enough) break;
  }
  if (cut === 0) return undefined;
  const rest = origin?.api === "responses" ? { ...origin, asSent: undefined } : origin;
  return { ...conversation, messages: messages.slice(cut), origin: rest };
}

/** A cut may not part calls from their results, or from the reasoning before them. */
function opensTurn(before: Message, turn: Message): boolean {
  return turn.role === "assistant" ? before.role !== turn.role : !answersCalls(turn);
}
