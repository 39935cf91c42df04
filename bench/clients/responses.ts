import { type Answer, type Client, emptyAnswer, jsonValues, MAX_TOKENS, pngUrl, type Turn } from "./client.ts";

interface Item {
  type: string;
  content?: { text?: string }[];
  summary?: { text?: string }[];
  arguments?: string;
}

function items(turn: Turn): object[] {
  if (turn.role === "tool") return [{ type: "function_call_output", call_id: turn.id, output: turn.text }];
  if (turn.role === "assistant") {
    const calls = turn.calls.map(({ id, name, input }) => {
      return { type: "function_call", call_id: id, name, arguments: JSON.stringify(input) };
    });
    return [...(turn.text ? [{ role: "assistant", content: turn.text }] : []), ...calls];
  }
  if (turn.role === "system" || !turn.images) return [{ role: turn.role, content: turn.text }];
  const images = turn.images.map((image) => ({ type: "input_image", image_url: pngUrl(image) }));
  return [{ role: "user", content: [...images, { type: "input_text", text: turn.text }] }];
}

function readWhole(body: string): Answer {
  const { status, output = [] } = JSON.parse(body) as { status?: string; output?: Item[] };
  const answer = { ...emptyAnswer(), complete: status === "completed" };
  for (const { type, content, summary, arguments: input } of output) {
    const parts = summary?.length ? summary : (content ?? []);
    answer[type === "reasoning" ? "reasoning" : "text"] += parts.map(({ text }) => text).join("");
    answer.toolArguments += input ?? "";
  }
  return answer;
}

function readStream(body: string): Answer {
  const answer = emptyAnswer();
  for (const { type, delta } of jsonValues<{ type: string; delta?: string }>(body, true)) {
    if (type === "response.output_text.delta") answer.text += delta;
    else if (type === "response.function_call_arguments.delta") answer.toolArguments += delta;
    else if (/^response\.reasoning.*\.delta$/.test(type)) answer.reasoning += delta;
    answer.complete = type === "response.completed";
  }
  return answer;
}

/** Sends its whole history and stores nothing, as coding agents do. */
export const responses: Client = {
  path: "/v1/responses",
  request: ({ system, tools, turns, stream, reasons }, model) => ({
    model,
    instructions: system,
    input: turns.flatMap(items),
    tools: tools?.map((tool) => ({ type: "function", ...tool })),
    max_output_tokens: MAX_TOKENS,
    reasoning: reasons ? { effort: "low", summary: "auto" } : undefined,
    store: false,
    stream,
  }),
  read: (body, streamed) => (streamed ? readStream(body) : readWhole(body)),
};
