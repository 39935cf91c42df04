import { ByteWriter } from "./byte-writer.ts";
import type { ReasoningContent } from "./conversation.ts";
import type { Delta } from "./delta.ts";
import type { BlockEnd, BlockStart, Citation, Finish, ReplyEvent } from "./events.ts";

/** A finished block. A tool's `text` is its JSON arguments. */
export type ReplyBlock = BlockStart & Omit<BlockEnd, "type"> & { text: string; citations?: Citation["citation"][] };

/** An unstreamed reply: the same events, folded. */
export interface Reply {
  blocks: ReplyBlock[];
  finish: Finish;
  /** The body to forward, when a native lane served the call. */
  native?: Uint8Array;
}

/** Adds up deltas and decodes them once, at the end. */
export class TextCollector {
  #text = "";
  #escaped: ByteWriter | undefined;

  add(delta: Delta): void {
    if (delta.parsed !== undefined && !this.#escaped) {
      this.#text += delta.parsed;
      return;
    }
    this.#escaped ??= new ByteWriter();
    this.#escaped.delta(delta);
  }

  /** Returns the text so far and starts afresh. */
  take(): string {
    const text = this.#escaped ? this.#text + this.#escaped.joined().text : this.#text;
    this.#text = "";
    this.#escaped = undefined;
    return text;
  }
}

export class ReplyFolder {
  readonly #blocks: ReplyBlock[] = [];
  readonly #text = new TextCollector();
  #native: Uint8Array | undefined;

  /** Returns the reply once it is finished; throws its failure. */
  add(event: ReplyEvent): Reply | undefined {
    const open = this.#blocks.at(-1) as ReplyBlock;
    switch (event.type) {
      case "start":
        this.#blocks.push({ ...event, text: "" });
        return;
      case "delta":
        this.#text.add(event);
        return;
      case "citation":
        open.citations ??= [];
        open.citations.push(event.citation);
        return;
      case "end":
        open.text = this.#text.take();
        open.signature = event.signature;
        open.redacted = event.redacted;
        return;
      case "native":
        this.#native = event.data;
        return;
      case "finish":
        return { blocks: this.#blocks, finish: event, native: this.#native };
      case "failure":
        throw event.error;
    }
  }
}

/** A finished reasoning block in the form in which it returns to the model. */
export function reasoningToReplay(text: string, { signature, redacted }: Omit<BlockEnd, "type">): ReasoningContent {
  return redacted === undefined ? { reasoningText: { text, signature } } : { redactedContent: redacted };
}
