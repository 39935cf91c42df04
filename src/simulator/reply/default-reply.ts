import { type Call, forcesTool, isReasoning, outputLimit, outputSchema, thinkingOf, toolSpecs } from "../call.ts";
import type { Block, ToolSpec } from "../converse-request.ts";
import type { Script, ScriptBlock } from "../script.ts";
import { countTokens } from "../tokens.ts";
import { sampleJson } from "./sample-json.ts";

const REASONING = "This is simulated reasoning about what the user wants.";
const MAX_QUOTE = 200;

type Content = Pick<Script, "stopReason" | "stopSequence"> & { blocks: ScriptBlock[] };

function textOf(blocks: Block[]): string {
  return blocks.flatMap(({ text, json }) => text ?? JSON.stringify(json) ?? []).join(" ");
}

function quote(text: string): string {
  return text.slice(0, MAX_QUOTE).toWellFormed().trim();
}

function reasoningBlocks(call: Call): ScriptBlock[] {
  if (!isReasoning(call)) return [];
  if (call.model.reasoning === "redacted") return [{ redacted: btoa(REASONING) }];
  const display = thinkingOf(call)?.display ?? (call.model.reasoning === "hidden" ? "omitted" : "summarized");
  return [{ reasoning: display === "omitted" ? "" : REASONING }];
}

function chooseTool(call: Call, userText: string): ToolSpec | undefined {
  if (call.toolsOff) return undefined;
  const tools = toolSpecs(call);
  const forced = call.request.toolConfig?.toolChoice?.tool?.name;
  const words = new Set(forced ? [forced] : userText.split(/[^\w-]+/));
  return tools.find(({ name }) => words.has(name)) ?? (forcesTool(call) ? tools[0] : undefined);
}

/** Ends the text where a model would: at the first stop sequence, or when the tokens run out. */
function clip(call: Call, whole: string): Content {
  let text = whole;
  let ending: Omit<Content, "blocks"> = {};
  for (const stopSequence of call.request.inferenceConfig?.stopSequences ?? []) {
    if (!text.includes(stopSequence)) continue;
    text = text.slice(0, text.indexOf(stopSequence));
    ending = { stopReason: "stop_sequence", stopSequence };
  }
  const fitted = fit(text, outputLimit(call));
  return { blocks: [{ text: fitted }], ...(fitted === text ? ending : { stopReason: "max_tokens" }) };
}

function fit(text: string, tokens: number): string {
  const characters = [...text].slice(0, tokens * 4);
  while (countTokens(characters.join("")) > tokens) characters.pop();
  return characters.join("");
}

function answer(call: Call, scripted: Script["answer"]): Content {
  if (scripted !== undefined) return typeof scripted === "string" ? clip(call, scripted) : { blocks: scripted };
  const lastTurn = call.request.messages.findLast(({ role }) => role === "user")?.content ?? [];
  const results = lastTurn.flatMap(({ toolResult }) => (toolResult ? textOf(toolResult.content) : []));
  const userText = lastTurn.findLast(({ text }) => text)?.text ?? "";
  const tool = chooseTool(call, results.length > 0 ? "" : userText);
  if (tool) return { blocks: [{ tool: tool.name, input: sampleJson(tool.inputSchema.json) ?? {} }] };
  const schema = outputSchema(call);
  if (schema !== undefined) return clip(call, JSON.stringify(sampleJson(schema)));
  const subject =
    results.length > 0 ? `The tool returned: ${quote(results.join(" "))}` : `You said: ${quote(userText)}`;
  return clip(call, `This is a simulated reply. ${subject}`.trim());
}

export function defaultContent(call: Call, scripted: Script["answer"]): Content {
  const { blocks, ...ending } = answer(call, scripted);
  return { blocks: [...reasoningBlocks(call), ...blocks], ...ending };
}
