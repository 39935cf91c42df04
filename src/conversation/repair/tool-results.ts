import type { Block, ToolResult } from "../conversation.ts";
import type { RepairContext } from "./context.ts";

const NO_OUTPUT: Block = { text: "(no output)" };

/** A result as the model takes it. Media that may not stand inside it goes to `rest`. */
export function fitResult(toolUseId: string, given: ToolResult, rest: Block[], context: RepairContext): ToolResult {
  const isUsual = !given.status && given.content.length > 0 && given.content.every(hasText);
  if (isUsual && toolUseId === given.toolUseId) return given;
  const { capabilities, format, notes } = context;
  // Anthropic's models refuse anything but plain text in the result of a call that failed.
  const takesMedia = !given.status;
  const content = given.content.map((part): Block => {
    if (part.text !== undefined) return takesMedia || !part.original ? part : { text: part.text };
    if (takesMedia && (part.image ? !capabilities.has("no_tool_result_images") : format.isAnthropic)) return part;
    notes.add("moved media out of a tool result");
    rest.push(part);
    return { text: "(attached below)" };
  });
  if (content.length === 0) content.push(NO_OUTPUT);
  if (!given.status) return { toolUseId, content };
  if (capabilities.has("no_tool_result_status")) return { toolUseId, content: [{ text: "Error:" }, ...content] };
  return { toolUseId, content, status: given.status };
}

function hasText(part: Block): boolean {
  return part.text !== undefined;
}
