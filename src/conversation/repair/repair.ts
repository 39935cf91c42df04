import { unsupported } from "../../core/errors.ts";
import { type LongText, mayHold } from "../../json/raw-text.ts";
import { type Block, type Conversation, lastSpokenAt, type Message, type Tool } from "../conversation.ts";
import { newestContent } from "../media/attachments.ts";
import type { MediaTally } from "../tokens.ts";
import { BlockRepair } from "./blocks.ts";
import type { RepairContext } from "./context.ts";
import { withoutOriginal } from "./context.ts";
import { History, isPlainText } from "./history.ts";
import { MediaRepair } from "./media.ts";
import { ToolTurns } from "./tool-turns.ts";
import { repairTools, ToolNames } from "./tools.ts";

/** The lists are the caller's to change; the blocks in them may be the client's own, and are not. */
export interface Repaired {
  system: Block[];
  messages: Message[];
  tools: Tool[];
  toolNames: ToolNames;
  media: MediaTally;
  /** For a lane that writes the client's own items. */
  files: MediaRepair;
}

const BILLING_LINE = "x-anthropic-billing-header:";

/** Claude Code opens its system prompt with this line, which varies and so would spoil the cache. */
export function isBillingLine(text: LongText | undefined): boolean {
  if (text === undefined || !mayHold(text, BILLING_LINE)) return false;
  const line = String(text).trimEnd();
  return line.startsWith(BILLING_LINE) && !line.includes("\n");
}

/** The one deterministic pass that makes a conversation acceptable to Bedrock without losing content. */
export function repair(conversation: Conversation, context: RepairContext): Repaired {
  const { isAnthropic, hasOptionalTools } = context.format;
  // Where there is no tool choice "none", or the JSON may have to come through a tool, the client's are withheld.
  const withholds = conversation.toolChoice === "none" && (!hasOptionalTools || conversation.jsonOutput);
  const given = withholds ? [] : conversation.tools;
  const offered = isAnthropic ? given : given.filter((tool) => !tool.isHidden);
  const messages = (!isAnthropic && conversation.compacted) || conversation.messages;
  if (offered.length > 0 && context.capabilities.has("no_tools"))
    throw unsupported("tools", "this model takes no tools");
  const toolNames = new ToolNames(offered, context);
  const tools = repairTools(offered, toolNames, context);

  // Signed reasoning is bound to the calls that followed it, so it cannot stay when they are told as text.
  const keepsCalls = tools.length > 0 || hasOptionalTools;
  const retellsCalls = !keepsCalls && messages.some(({ content }) => content.some(isCall));
  if (context.capabilities.has("no_earlier_reasoning")) context.earlierReasoning = earlierReasoning(messages);
  if (context.capabilities.has("no_forwarding")) context.vital ??= "mantle does not take the client's own items";
  if (context.capabilities.has("no_strict_schemas")) context.vital ??= "mantle refused a strict schema";
  const files = new MediaRepair(conversation, messages, context);
  const blocks = new BlockRepair(context, !retellsCalls, files, newestContent(messages));
  const history = new History(blocks, new ToolTurns(keepsCalls ? toolNames : undefined, context), context);

  const takesSystem = !context.capabilities.has("no_system_prompt");
  const stays: Block[] = [];
  const moves: Block[] = [];
  for (const block of conversation.system) {
    if (isBillingLine(block.text)) continue;
    if (!takesSystem || block.text === undefined) moves.push(block);
    else stays.push(isPlainText(block) ? block : withoutOriginal(block));
  }
  const system = blocks.append(stays, []);
  if (moves.length > 0) {
    context.notes.add("moved system content into the first user turn");
    history.add({ role: "user", content: moves });
  }
  for (const message of messages) history.add(message);
  return { system, messages: history.finish(), tools, toolNames, media: files.tally, files };
}

/** People change the model between their turns, so the reasoning of the running tool loop is likely to be its own. */
function earlierReasoning(messages: Message[]): RepairContext["earlierReasoning"] {
  const earlier = messages.slice(0, lastSpokenAt(messages) + 1).flatMap(({ content }) => content);
  return new Set(earlier.map((block) => block.reasoningContent));
}

function isCall(block: Block): boolean {
  return block.toolUse !== undefined;
}
