import { type Answer, type Client, emptyAnswer, jsonValues, MAX_TOKENS, pngUrl, type Turn } from "./client.ts";

interface Message {
  content?: string | null;
  reasoning_content?: string;
  tool_calls?: { function?: { arguments?: string } }[];
}

interface Chunk {
  error?: object;
  choices?: { delta?: Message; message?: Message; text?: string; finish_reason?: string | null }[];
}

function message(turn: Turn): object {
  if (turn.role === "tool") return { role: "tool", tool_call_id: turn.id, content: turn.text };
  if (turn.role === "assistant" && turn.calls.length > 0) {
    const calls = turn.calls.map(({ id, name, input }) => {
      return { id, type: "function", function: { name, arguments: JSON.stringify(input) } };
    });
    return { role: "assistant", content: turn.text || null, tool_calls: calls };
  }
  if (turn.role !== "user" || !turn.images) return { role: turn.role, content: turn.text };
  const images = turn.images.map((image) => ({ type: "image_url", image_url: { url: pngUrl(image) } }));
  return { role: "user", content: [...images, { type: "text", text: turn.text }] };
}

function read(body: string, streamed: boolean): Answer {
  const answer = emptyAnswer();
  const chunks = jsonValues<Chunk>(body, streamed);
  for (const choice of chunks.flatMap(({ choices }) => choices ?? [])) {
    const part = choice.delta ?? choice.message;
    answer.text += part?.content ?? choice.text ?? "";
    answer.reasoning += part?.reasoning_content ?? "";
    for (const call of part?.tool_calls ?? []) answer.toolArguments += call.function?.arguments ?? "";
    answer.complete ||= Boolean(choice.finish_reason);
  }
  const [tagged = "", thought = ""] = /^<think>(.*?)<\/think>/s.exec(answer.text) ?? [];
  return {
    ...answer,
    text: answer.text.slice(tagged.length),
    reasoning: answer.reasoning + thought,
    complete: answer.complete && !chunks.some(({ error }) => error),
  };
}

export const chat: Client = {
  path: "/v1/chat/completions",
  request: ({ system, tools, turns, stream, reasons }, model) => ({
    model,
    messages: [...(system ? [{ role: "system", content: system }] : []), ...turns.map(message)],
    tools: tools?.map((tool) => ({ type: "function", function: tool })),
    max_tokens: MAX_TOKENS,
    reasoning_effort: reasons ? "low" : undefined,
    stream,
  }),
  read,
};

export const completions: Client = {
  path: "/v1/completions",
  request: ({ turns, stream }, model) => ({ model, prompt: turns.at(-1)?.text, max_tokens: MAX_TOKENS, stream }),
  read,
};
