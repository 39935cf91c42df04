import type { Block, Conversation, Message } from "../conversation/conversation.ts";
import { isBlank, USER_FILLER } from "../conversation/repair/context.ts";
import type { Repaired } from "../conversation/repair/repair.ts";
import type { LongText } from "../json/raw-text.ts";

const GUARDED_IMAGE_FORMATS = ["png", "jpeg"];

/**
 * Marks what the user last said, and any user content after it, as `guardContent`, which is then all that a guardrail
 * judges. Tool results cannot be marked, so a tool loop stays under the words that began it. With no mark Bedrock judges
 * the whole conversation, so wherever a mark might leave something of the user's out, none is made.
 */
export function guardNewestTurn({ messages, files }: Repaired, conversation: Conversation): void {
  const given = lastSaid(conversation);
  // A text file is sent as text, and can be marked as that.
  const sent = given?.document ? files.fit(given, given.document).at(-1) : given;
  const said = sent && payloadOf(sent);
  const holdsIt = ({ role, content }: Message): boolean =>
    role === "user" && content.some((block) => block !== USER_FILLER && payloadOf(block) === said);
  // Found by the client's own block, since repair adds turns and words of its own, which must not pass for the user's.
  const start = said === undefined ? -1 : messages.findLastIndex(holdsIt);
  if (start >= 0) guardFrom(messages, start);
}

/** Marks the user's content from the turn at `start` on, if all of it can be marked. */
export function guardFrom(messages: Message[], start: number): void {
  const turns = messages.slice(start).filter(({ role }) => role === "user");
  if (
    !turns.every(({ content }) => content.every((block) => block.toolResult ?? block.cachePoint ?? isMarkable(block)))
  )
    return;
  if (start === messages.length - 1) cacheBefore(messages, start);
  for (const turn of turns) turn.content = turn.content.map(marked);
}

/** Whether a block of a user's turn is the user's own doing. */
export function isSaid({ text, toolResult, cachePoint }: Block): boolean {
  return text === undefined ? !toolResult && !cachePoint : !isBlank(text);
}

/** The last block that the user wrote or attached. */
function lastSaid({ messages, compacted }: Conversation): Block | undefined {
  return (compacted ?? messages)
    .findLast(({ role, content }) => role === "user" && content.some(isSaid))
    ?.content.findLast(isSaid);
}

function payloadOf({ text, image }: Block): LongText | undefined {
  return text ?? image?.source.bytes;
}

function isMarkable({ text, image }: Block): boolean {
  return text !== undefined || (image?.source.bytes !== undefined && GUARDED_IMAGE_FORMATS.includes(image.format));
}

function marked(block: Block): Block {
  const { text, image } = block;
  return isMarkable(block) ? ({ guardContent: image ? { image } : { text: { text } } } as Block) : block;
}

/** The next request sends this turn unmarked, so one of its cache points moves to where the two are sure to agree. */
function cacheBefore(messages: Message[], turn: number): void {
  const before = messages[turn - 1]?.content;
  const { content } = messages[turn] as Message;
  const point = content.findIndex((block) => block.cachePoint);
  if (point >= 0 && before?.at(-1)?.text !== undefined) before.push(...content.splice(point, 1));
}
