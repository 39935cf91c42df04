import { afterAll, expect, test } from "bun:test";
import OpenAI from "openai";
import { DEFAULT_CREDENTIALS, startSimulator } from "../../src/simulator/index.ts";
import { post } from "./client.ts";

const sim = startSimulator();
afterAll(() => sim.stop());

const client = (prefix) => new OpenAI({ baseURL: sim.url + prefix, apiKey: DEFAULT_CREDENTIALS.bearerToken });
const weather = { name: "weather", parameters: { type: "object", properties: { city: { type: "string" } } } };
const ask = { role: "user", content: "Use weather." };

test("a streamed Responses tool loop replays encrypted reasoning, and call ids restart", async () => {
  const input = [ask];
  const request = { model: "openai.gpt-5.5", tools: [{ type: "function", ...weather }], input };
  for (const city of ["Oslo", "Rome"]) {
    const { output } = await client("/openai/v1").responses.stream(request).finalResponse();
    expect(output).toMatchObject([{ encrypted_content: expect.any(String) }, { call_id: "call_0" }]);
    input.push(...output, { type: "function_call_output", call_id: "call_0", output: city });
    expect((await client("/openai/v1").responses.create(request)).output_text).toEndWith(city);
    input.push(ask);
  }
});

test("Chat streams reasoning and calls, and ends without [DONE]", async () => {
  const request = { model: "openai.gpt-oss-120b", messages: [ask], tools: [{ type: "function", function: weather }] };
  const streamed = await client("/v1").chat.completions.stream(request).finalChatCompletion();
  const whole = await client("/v1").chat.completions.create(request);
  for (const { choices } of [streamed, whole]) {
    expect(choices[0].message.tool_calls[0].function.arguments).toBe('{"city":"simulated"}');
  }
  const events = await (await post(sim, "/v1/chat/completions", { ...request, stream: true })).text();
  expect(events).toContain('"reasoning":');
  expect(events).not.toContain("[DONE]");
});

const reasoning = { type: "reasoning", id: "rs_1", summary: [] };

test.each([
  ["isn't supported on this route", { model: "openai.gpt-oss-20b" }],
  ["does not exist", { model: "us.openai.gpt-5.6-sol" }],
  ["Duplicate item", { input: [reasoning, reasoning, ask] }],
  ["could not be verified", { input: [{ ...reasoning, encrypted_content: "foreign" }, ask] }],
  ["must be a string", { input: [{ role: "assistant", content: [{ type: "output_text", text: "a" }] }, ask] }],
  ["No tool output found", { input: [{ type: "function_call", call_id: "a", name: "f", arguments: "{}" }] }],
])("Responses refuses: %s", async (message, fields) => {
  const response = await post(sim, "/openai/v1/responses", { model: "openai.gpt-5.5", input: "hi", ...fields });
  expect((await response.json()).error.message).toContain(message);
});
