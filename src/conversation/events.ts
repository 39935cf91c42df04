import type { Citation as ConverseCitation } from "@aws-sdk/client-bedrock-runtime";
import type { Wire } from "../aws/wire.ts";
import type { GatewayError } from "../core/errors.ts";
import type { Usage } from "../core/usage.ts";
import type { Delta } from "../json/byte-writer.ts";
import { ByteWriter } from "../json/byte-writer.ts";
import type { JsonObject } from "../json/json.ts";
import type { ReasoningContent } from "./conversation.ts";
import type { SearchOutcome } from "./web.ts";

/**
 * The one reply vocabulary. Blocks never overlap: `start`, any number of deltas, `end`. A reply closes with exactly
 * one `finish` or `failure`; only a failure may leave a block open.
 */
export type ReplyEvent = BlockStart | Delta | BlockEnd | Citation | Forwarded | Finish | Failure;

export type ReplySink = (event: ReplyEvent) => void;

/** Set only by a lane whose upstream speaks the client's API, so that the encoder can pass on all that it said. */
interface WithOriginal {
  original?: JsonObject;
}

/**
 * The deltas of a tool block add up to its JSON arguments, `{}` at the least. An `opaque` block is only its original.
 * A `search` is one that the gateway makes: it has no deltas, and ends with its outcome.
 */
export type BlockStart = WithOriginal & { type: "start" } & (
    | { kind: "text" | "reasoning" | "opaque" }
    | { kind: "tool"; id: string; name: string }
    | { kind: "search"; id: string; query: string; showsText?: boolean }
  );

/** A reasoning block ends with what the model needs to accept it back. */
export interface BlockEnd extends WithOriginal {
  type: "end";
  signature?: string;
  redacted?: string;
  outcome?: SearchOutcome;
}

/** A source for the open text block, in Converse's shape. */
export interface Citation {
  type: "citation";
  /** The gateway's own have a `span`: where in the block's text the link stands. */
  citation: Wire<ConverseCitation> & { span?: [start: number, end: number] };
}

/** An upstream event for which this vocabulary has no word. It belongs to the open block, if there is one. */
export interface Forwarded {
  type: "forwarded";
  event: JsonObject & { type: string };
  /** Of the model's output that it holds, if no delta tells of that. */
  outputBytes?: number;
}

export interface Finish extends WithOriginal {
  type: "finish";
  /** Bedrock's stop reason, in lower case. */
  reason: string;
  stopSequence?: string;
  usage: Usage;
  /** The reply is a refusal in a form that the client can tell from an answer. */
  isDeclined?: boolean;
  /** What Bedrock reported of its own features. */
  details?: { trace?: object; serviceTier?: { type?: string } };
}

export interface Failure {
  type: "failure";
  error: GatewayError;
  /** Present when Bedrock billed a reply that the gateway then rejected. */
  usage?: Usage;
}

/** Takes the events of one network chunk. Reading waits for a promise that it returns, which holds Bedrock back. */
export type BatchSink = (batch: ReplyEvent[]) => Promise<unknown> | undefined;

/** A reply that has begun. */
export interface ReplyStream {
  /** The gateway's guess, for an API that must report usage before Bedrock does. */
  readonly inputTokens: number;
  /** If a tier was asked for, the one that serves, as far as is known before the reply's end. */
  readonly serviceTier?: string;
  /** Gives `sink` the first batch before it returns. The last ends in `finish` or `failure`; only `sink` can make it reject. */
  pipe(sink: BatchSink): Promise<void>;
}

/** Why a reply ended, as far as any API distinguishes. */
export type Ending = "complete" | "tool_calls" | "length" | "filtered" | "other";

const ENDINGS = new Map<string, Ending>([
  ["end_turn", "complete"],
  ["stop_sequence", "complete"],
  ["complete", "complete"],
  ["tool_use", "complete"],
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["server_timeout", "length"],
  // Mantle's other reasons for an incomplete response.
  ["max_messages", "length"],
  ["reasoning_deadline_exceeded", "length"],
  ["steered", "length"],
  ["incomplete", "length"],
  ["refusal", "filtered"],
  ["content_filtered", "filtered"],
  ["guardrail_intervened", "filtered"],
]);

/** Some models say `end_turn` after a call, and `tool_use` may name a tool that the client never sees. */
export function endingOf(reason: string, calledTools: boolean): Ending {
  const ending = ENDINGS.get(reason) ?? "other";
  return ending === "complete" && calledTools ? "tool_calls" : ending;
}

/** A finished block. A tool's `text` is its JSON arguments. */
export type ReplyBlock = BlockStart & Omit<BlockEnd, "type"> & { text: string; citations?: Citation["citation"][] };

/** An unstreamed reply: the same events, folded. */
export interface Reply {
  blocks: ReplyBlock[];
  finish: Finish;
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

/** The whole reply. Rejects with its failure. */
export async function fold(stream: ReplyStream): Promise<Reply> {
  const blocks: ReplyBlock[] = [];
  const text = new TextCollector();
  let finish!: Finish;
  const add = (event: ReplyEvent): void => {
    const open = blocks.at(-1) as ReplyBlock;
    if (event.type === "start") blocks.push({ ...event, text: "" });
    else if (event.type === "delta") text.add(event);
    else if (event.type === "citation") {
      open.citations ??= [];
      open.citations.push(event.citation);
    } else if (event.type === "end") endBlock(open, event).text = text.take();
    else if (event.type === "finish") finish = event;
    else if (event.type === "failure") throw event.error;
  };
  await stream.pipe((batch) => void batch.forEach(add));
  return { blocks, finish };
}

export function endBlock(block: ReplyBlock, { signature, redacted, original, outcome }: BlockEnd): ReplyBlock {
  block.signature = signature;
  block.redacted = redacted;
  if (original) block.original = original;
  if (outcome) block.outcome = outcome;
  return block;
}

/** Whether a model would check it. Only such reasoning rides in a call's id, and the trail of searches counts it. */
export function isSignedReasoning(reasoning: ReasoningContent | undefined): boolean {
  return Boolean(reasoning?.redactedContent ?? reasoning?.reasoningText?.signature);
}

/** A finished reasoning block in the form in which it returns to the model. */
export function reasoningToReplay(text: string, { signature, redacted }: Omit<BlockEnd, "type">): ReasoningContent {
  return redacted === undefined ? { reasoningText: { text, signature } } : { redactedContent: redacted };
}
