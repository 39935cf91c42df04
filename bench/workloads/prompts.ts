import type { Prompt, ToolCall, Turn } from "../clients/client.ts";
import { prose } from "./prose.ts";

export const oneLine = (stream: boolean): Prompt => ({ turns: [{ role: "user", text: "Say hello." }], stream });

export function tools(count: number): Prompt["tools"] {
  return Array.from({ length: count }, (_, at) => ({
    name: `tool_${at}`,
    description: prose(90, `tool ${at}`),
    parameters: {
      type: "object",
      properties: {
        path: { type: "string", description: prose(12, `path ${at}`) },
        limit: { type: "integer", minimum: 1, description: prose(12, `limit ${at}`) },
        mode: { type: "string", enum: ["read", "write", "append"] },
      },
      required: ["path"],
    },
  }));
}

export const toolCall = (id: string): ToolCall => ({ id, name: "tool_0", input: { path: `src/${id}.ts`, limit: 200 } });

function toolTurn(at: number, write: typeof prose): Turn[] {
  const call = toolCall(`call_${at}`);
  return [
    { role: "assistant", text: write(25, `step ${at}`), calls: [call] },
    { role: "tool", id: call.id, text: write(660, `result ${at}`) },
  ];
}

/** A coding agent in mid-task. Forty tool turns make 200 KB. */
export function agentPrompt(toolTurns: number, write = prose): Prompt {
  const history = Array.from({ length: toolTurns }, (_, at) => toolTurn(at, write)).flat();
  return {
    system: write(1500, "system"),
    tools: tools(30),
    turns: [{ role: "user", text: write(60, "task") }, ...history],
    stream: true,
  };
}
