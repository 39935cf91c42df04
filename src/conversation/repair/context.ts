import type { Capability } from "../../config/files/models.ts";
import type { Block } from "../conversation.ts";
import { BACKSLASH } from "../json-string.ts";
import { headOf, type LongText } from "../raw-text.ts";

/** What every repair needs to know about the model, and where it says what it did. */
export interface RepairContext {
  capabilities: ReadonlySet<Capability>;
  /** Undefined when unknown. */
  acceptsImages?: boolean;
  /** Fixed phrases only, since they go to the debug log. */
  notes: Set<string>;
}

/** Stand-ins for turns that Bedrock requires and the client did not send. */
export const USER_FILLER: Block = { text: "Continue." };
export const ASSISTANT_FILLER: Block = { text: "Understood." };

/** Neither white space, nor part of an escape that stands for it, nor half of a character. */
const VISIBLE_IN_JSON = /[^\s\\fnrt\ufffd]/;

export function isBlank(text: LongText): boolean {
  const first = typeof text === "string" ? text.charCodeAt(0) : (text.bytes[0] as number);
  if (first > 32 && first < 127 && first !== BACKSLASH) return false;
  return !VISIBLE_IN_JSON.test(headOf(text, 32)) && !/\S/.test(String(text));
}

export function shortHash(text: string): string {
  return Bun.hash.xxHash64(text).toString(36).padStart(13, "0");
}
