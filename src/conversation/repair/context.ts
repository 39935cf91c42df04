import type { Capability } from "../../config/files/models.ts";
import type { Block } from "../conversation.ts";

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

export function isBlank(text: string): boolean {
  return text.charCodeAt(0) > 32 && text.charCodeAt(0) < 127 ? false : !/\S/.test(text);
}

export function shortHash(text: string): string {
  return Bun.hash.xxHash64(text).toString(36).padStart(13, "0");
}
