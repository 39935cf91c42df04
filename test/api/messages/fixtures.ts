import { SONNET } from "../../support/harness.ts";

export const OPUS = "us.anthropic.claude-opus-5-5";
export const KIMI = "moonshot.kimi-k2-thinking";
export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
export const LONG = "A sentence that is here to fill the cache. ".repeat(500);

export const weather = {
  name: "weather",
  description: "The weather in a city",
  input_schema: { type: "object", properties: { city: { type: "string" } } },
};
export const text = (words, more = {}) => ({ type: "text", text: words, ...more });
export const user = (...content) => ({ role: "user", content });
export const assistant = (...content) => ({ role: "assistant", content });
export const call = (id, name = "weather") => ({ type: "tool_use", id, name, input: {} });
export const result = (id, content = "Sunny", more = {}) => ({
  type: "tool_result",
  tool_use_id: id,
  content,
  ...more,
});

export function ask(body = {}) {
  return { model: SONNET, max_tokens: 4000, messages: [{ role: "user", content: "Hi" }], ...body };
}

/** Posts a request that Bedrock must accept at the first try, and returns the call that it got. */
export async function accepted(stack, body, headers = {}) {
  const response = await stack.post("/v1/messages?beta=true", ask(body), { headers });
  const reply = await response.text();
  const refusal = stack.sim.refusals[0];
  if (refusal || !response.ok) throw new Error(`${response.status} ${refusal?.refusal ?? refusal ?? reply}`);
  return stack.sim.last;
}
