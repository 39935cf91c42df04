import { expect } from "bun:test";
import { sseEvents } from "./harness.ts";

export const user = (content) => ({ role: "user", content });
export const system = (content) => ({ role: "system", content });
export const assistant = (content, ...calls) => ({
  role: "assistant",
  content,
  tool_calls: calls.length ? calls : undefined,
});
export const call = (id, name = "lookup", args = "{}") => ({
  id,
  type: "function",
  function: { name, arguments: args },
});
export const result = (id, content = "done") => ({ role: "tool", tool_call_id: id, content });
export const tool = (name = "lookup", extra = {}) => ({
  type: "function",
  function: { name, description: "Looks something up", parameters: { type: "object", properties: {} }, ...extra },
});

export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
export const PDF = Buffer.from("%PDF-1.4\n%%EOF\n").toString("base64");
export const image = (url = `data:image/png;base64,${PNG}`) => ({ type: "image_url", image_url: { url } });
export const file = (filename, data = PDF, type = "application/pdf") => ({
  type: "file",
  file: { filename, file_data: `data:${type};base64,${data}` },
});

/** Prose of about this many tokens. */
export const words = (tokens, seed = "") => seed + "all work and no play ".repeat(Math.ceil((tokens * 4) / 21));

/** Sends a Chat request that must succeed at the first try, and returns the body that reached the simulator. */
export async function sent(stack, body) {
  const before = stack.sim.requests.length;
  const response = await stack.chat(body);
  const text = await response.text();
  expect(stack.sim.requests.slice(before).map(({ refusal }) => refusal)).toEqual([undefined]);
  expect(response.status, text).toBe(200);
  return stack.sim.last.body;
}

/** A Chat reply in one shape, whether it was streamed or not. */
export async function replyOf(response) {
  const { status } = response;
  if (!response.headers.get("content-type").includes("event-stream")) {
    const { choices, usage, error } = await response.json();
    const {
      content,
      reasoning_content: reasoning,
      tool_calls: calls = [],
      annotations = [],
    } = choices?.[0].message ?? {};
    return {
      status,
      content: content ?? "",
      reasoning: reasoning ?? "",
      calls,
      annotations,
      finish: choices?.[0].finish_reason,
      usage,
      error,
    };
  }
  const reply = {
    status,
    content: "",
    reasoning: "",
    calls: [],
    annotations: [],
    finish: undefined,
    usage: undefined,
    error: undefined,
  };
  const events = await sseEvents(response);
  expect(events.pop().data).toBe("[DONE]");
  for (const { data } of events) {
    const { delta = {}, finish_reason } = data.choices?.[0] ?? {};
    reply.content += delta.content ?? "";
    reply.reasoning += delta.reasoning_content ?? "";
    reply.annotations.push(...(delta.annotations ?? []));
    for (const { index, ...part } of delta.tool_calls ?? []) {
      if (reply.calls[index]) reply.calls[index].function.arguments += part.function.arguments;
      else reply.calls[index] = part;
    }
    reply.finish ??= finish_reason ?? undefined;
    reply.usage ??= data.usage;
    reply.error ??= data.error;
  }
  return reply;
}

/** Scripts the simulator, sends a Chat request with usage on, and returns the reply. */
export async function answered(stack, script, body) {
  stack.sim.script(script);
  return replyOf(await stack.chat({ stream_options: body?.stream ? {} : undefined, ...body }));
}
