import type { Block, Media, ReasoningContent, ToolResult } from "../conversation.ts";
import { encryptedIn, redactedFor } from "../conversation.ts";
import { noteFor } from "../media/attachments.ts";
import { mediaOf } from "../media/formats.ts";
import { isBlank, type RepairContext, withoutOriginal } from "./context.ts";
import type { MediaRepair } from "./media.ts";

/** Repairs blocks one by one, in the order of the conversation. */
export class BlockRepair {
  constructor(
    private readonly context: RepairContext,
    private readonly keepsReasoning: boolean,
    private readonly media: MediaRepair,
    /** What the user has just sent. */
    private readonly newest: Block[],
  ) {}

  /** Appends what is left of `blocks` to `into`. */
  append(blocks: Block[], into: Block[]): Block[] {
    for (const block of blocks) {
      const repaired = this.#repair(block, into);
      if (repaired) into.push(repaired);
      // A cache marker outlives its block.
      else if (block.cache && into.length > 0) into.push({ ...into.pop(), cache: block.cache });
    }
    return into;
  }

  /** Media may put a block of its own into `into` first, which names it. */
  #repair(given: Block, into: Block[]): Block | undefined {
    const block = given.original && !this.context.format.isAnthropic ? this.#plain(given) : given;
    if (block.text !== undefined) return isBlank(block.text) ? this.#dropped("dropped blank text") : block;
    if (block.toolUse) return block;
    if (block.toolResult) return this.#result(block, block.toolResult);
    if (block.reasoningContent) return this.#reasoning(block, block.reasoningContent);
    const fitted = this.media.fit(block, mediaOf(block) as Media);
    const last = fitted.at(-1) as Block;
    into.push(...fitted.slice(0, -1));
    return block.cache ? { ...last, cache: block.cache } : last;
  }

  #plain(block: Block): Block {
    if (!block.unsupported || this.newest.includes(block)) return withoutOriginal(block);
    this.context.notes.add("left out content that the model cannot take");
    return { text: noteFor("content", String(block.original?.type), "this model cannot take it"), cache: block.cache };
  }

  /** A cache point cannot stand inside a result, so a marker on one of its parts moves to the whole. */
  #result(block: Block, result: ToolResult): Block {
    if (result.content.every(isBareText)) return block;
    const { cache, original } = block;
    const marker = cache ?? result.content.findLast((part) => part.cache)?.cache;
    const parts = marker ? result.content.map(({ cache, ...part }) => part) : result.content;
    return { toolResult: { ...result, content: this.append(parts, []) }, cache: marker, original };
  }

  #dropped(note: string): undefined {
    this.context.notes.add(note);
  }

  #reasoning(block: Block, given: ReasoningContent): Block | undefined {
    const reasoningContent = this.keepsReasoning ? replayable(given, this.context) : undefined;
    if (!reasoningContent) return this.#dropped("dropped reasoning that the model would not take back");
    return reasoningContent === given ? block : { reasoningContent };
  }
}

/** Text that no repair would change, as nearly all of a tool's output is. */
function isBareText({ text, cache, original }: Block): boolean {
  return text !== undefined && !cache && !original && !isBlank(text);
}

/** Reasoning in the form in which the model takes it back, if it does. A signature is good only where it was made. */
export function replayable(
  given: ReasoningContent,
  { capabilities, format, earlierReasoning }: Pick<RepairContext, "capabilities" | "format" | "earlierReasoning">,
): ReasoningContent | undefined {
  const { reasoningText } = given;
  if (capabilities.has("no_reasoning_replay") || earlierReasoning?.has(given)) return undefined;
  const isEncrypted = encryptedIn(reasoningText?.signature) !== undefined;
  if (format.hasEncryptedReasoning) return isEncrypted ? given : undefined;
  const signs = capabilities.has("signed_reasoning");
  if (!reasoningText) {
    const redactedContent = redactedFor(signs, given.redactedContent ?? "");
    if (redactedContent === undefined || !(signs || capabilities.has("redacted_reasoning"))) return undefined;
    return redactedContent === given.redactedContent ? given : { redactedContent };
  }
  if (signs && reasoningText.signature && !isEncrypted) return given;
  const takesText = capabilities.has("unsigned_reasoning") && !isBlank(reasoningText.text);
  return takesText ? { reasoningText: { text: reasoningText.text } } : undefined;
}
