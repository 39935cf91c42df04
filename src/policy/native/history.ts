import { USER_FILLER } from "../../conversation/repair/context.ts";
import { appendBlocks, isThinking } from "./blocks.ts";
import { LEGAL_TOOL_ID, type NativeContext } from "./context.ts";
import type { NativeBlock, NativeMessage } from "./request.ts";

/** The turns as the model takes them. The lists and blocks are copies, which the caller may change. */
export function fitHistory(messages: NativeMessage[], context: NativeContext): NativeMessage[] {
  const takesSystemTurns = context.allowlist.list("roles").includes("system");
  const turns: NativeMessage[] = [];
  for (const message of messages) {
    const content = appendBlocks(message.content, message.role, [], context);
    if (content.length === 0 && message.role !== "user") continue;
    if (content.every(isThinking) && message.role === "assistant") continue;
    // A system turn must follow a user turn, and may not be followed by one. Elsewhere it is user text.
    const before = turns.at(-1);
    const staysSystem = takesSystemTurns && before !== undefined && before.role !== "assistant";
    const role = message.role === "system" && !staysSystem ? "user" : message.role;
    if (role === "user" && before?.role === "system") addTurn(turns, { ...(turns.pop() as NativeMessage), role });
    addTurn(turns, { role, content });
  }
  for (const { role, content } of turns) {
    if (content.length === 0) content.push({ type: "text", text: USER_FILLER.text });
    while (role === "assistant" && isThinking(content.at(-1) as NativeBlock)) content.pop();
  }
  const opensWell = turns[0]?.role === "user" || (turns.length > 1 && context.capabilities.has("assistant_first"));
  if (!opensWell) context.needsConverse = "no opening user turn";
  if (!hasWholeToolTurns(turns)) context.needsConverse = "a damaged tool history";
  return turns;
}

function addTurn(turns: NativeMessage[], turn: NativeMessage): void {
  const before = turns.at(-1);
  if (before?.role !== turn.role) turns.push(turn);
  else for (const block of turn.content) before.content.push(block);
}

/** Whether each call has a legal id of its own, and exactly one result, at the head of the next turn. */
function hasWholeToolTurns(turns: NativeMessage[]): boolean {
  const used = new Set<string>();
  const open = new Set<string>();
  for (const { role, content } of turns) {
    const answers = open.size;
    for (const [at, block] of content.entries()) {
      if (block.type === "tool_result") {
        if (role !== "user" || at >= answers || !open.delete(block.tool_use_id ?? "")) return false;
      } else if (at < answers) return false;
      else if (block.type === "tool_use") {
        const id = block.id ?? "";
        if (used.has(id) || !LEGAL_TOOL_ID.test(id)) return false;
        used.add(id);
        open.add(id);
      }
    }
    if (content.length < answers) return false;
  }
  return open.size === 0;
}
