import type { Delta } from "./delta.ts";
import type { GatewayError } from "./errors.ts";
import type { JsonObject } from "./json.ts";
import type { Usage } from "./usage.ts";

/**
 * The one reply vocabulary. Blocks never overlap: `start`, any number of deltas, `end`. A reply closes with exactly
 * one `finish` or `failure`; only a failure may leave a block open.
 */
export type ReplyEvent = BlockStart | Delta | BlockEnd | Citation | NativeEvent | Finish | Failure;

export type ReplySink = (event: ReplyEvent) => void;

export type BlockStart =
  | { type: "start"; kind: "text" | "reasoning" }
  /** The deltas of a tool block add up to its JSON arguments, `{}` at the least. */
  | { type: "start"; kind: "tool"; id: string; name: string };

/** A reasoning block ends with what the model needs to accept it back. */
export interface BlockEnd {
  type: "end";
  signature?: string;
  redacted?: string;
}

/** A source for the open text block, in Converse's shape. */
export interface Citation {
  type: "citation";
  citation: {
    title?: string;
    sourceContent?: { text?: string }[];
    location?: { web?: { url?: string; domain?: string } } & JsonObject;
  };
}

/** From a lane whose upstream speaks the client's format: one stream event, or a whole unstreamed body, to forward. */
export interface NativeEvent {
  type: "native";
  name: string;
  data: Uint8Array;
  /** How much generated text it carries, for estimating the usage of a call that is cut off. */
  outputBytes?: number;
  /** On a Messages delta: the JSON that comes before the text of each plain `delta` until the next native event. */
  deltaOpening?: string;
}

export interface Finish {
  type: "finish";
  /** Bedrock's stop reason, in lower case. */
  reason: string;
  stopSequence?: string;
  usage: Usage;
  /** What Bedrock reported of its own features. */
  details?: { trace?: JsonObject; serviceTier?: { type?: string } };
}

export interface Failure {
  type: "failure";
  error: GatewayError;
  /** Present when Bedrock billed a reply that the gateway then rejected. */
  usage?: Usage;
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
  ["content_filtered", "filtered"],
  ["guardrail_intervened", "filtered"],
]);

/** Some models say `end_turn` after a call, and `tool_use` may name a tool that the client never sees. */
export function endingOf(reason: string, calledTools: boolean): Ending {
  const ending = ENDINGS.get(reason) ?? "other";
  return ending === "complete" && calledTools ? "tool_calls" : ending;
}
