import { LEGAL_TOOL_ID } from "../../policy/native/context.ts";
import { newId } from "../openai-fields.ts";

const PREFIX = "toolu_gw_";
const WRAPPED_AT = PREFIX.length + 12;
/** Some models number their calls, and start again in each reply. */
const NUMBERED = /[_-]\d{1,3}$/;

/** Anthropic's clients need ids that are plain and unique in a conversation. Any other is wrapped in one that is. */
export function clientToolId(id: string): string {
  if (LEGAL_TOOL_ID.test(id) && !NUMBERED.test(id)) return id;
  return newId(PREFIX).slice(0, WRAPPED_AT) + Buffer.from(id).toString("base64url");
}

/** The id as the model gave it. */
export function upstreamToolId(id: string | null | undefined): string {
  return id?.startsWith(PREFIX) ? Buffer.from(id.slice(WRAPPED_AT), "base64url").toString() : (id ?? "");
}
