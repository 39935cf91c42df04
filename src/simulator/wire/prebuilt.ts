import { resolveReply } from "../reply/reply.ts";
import type { Script } from "../script.ts";
import { renderConverseBody, renderConverseFrames } from "./converse.ts";
import { renderMessagesBody, renderMessagesFrames } from "./messages.ts";

export function converseFrames(script: Script): Uint8Array[] {
  return Array.from(renderConverseFrames(resolveReply(script)), ({ bytes }) => bytes);
}

export function converseBody(script: Script): string {
  return renderConverseBody(resolveReply(script));
}

export function invokeFrames(script: Script): Uint8Array[] {
  return Array.from(renderMessagesFrames(resolveReply(script)), ({ bytes }) => bytes);
}

export function invokeBody(script: Script): string {
  return renderMessagesBody(resolveReply(script));
}
