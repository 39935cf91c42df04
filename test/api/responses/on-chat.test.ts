import { expect, test } from "bun:test";
import { SONNET, useStack } from "../../support/harness.ts";
import { kindsOf, refusal, weather } from "./support.ts";

const stack = useStack();
const post = (body) => stack.post("/v1/chat/completions", { model: SONNET, ...body });

test("a Responses body posted to Chat is answered as Chat, through a tool loop with reasoning", async () => {
  stack.sim.script({
    blocks: [{ reasoning: "Hm" }, { text: "Looking." }, { tool: "weather", id: "t1", input: { city: "Oslo" } }],
  });
  const request = { instructions: "Be brief.", tools: [weather, { type: "web_search" }], reasoning: { effort: "low" } };
  const question = { role: "user", content: [{ type: "input_text", text: "Oslo?" }] };
  const { message } = (await (await post({ ...request, input: [question] })).json()).choices[0];
  const [{ id: call_id, function: called }] = message.tool_calls;
  const input = [
    question,
    { role: "assistant", content: [{ type: "output_text", text: message.content }] },
    { type: "function_call", call_id, ...called },
    { type: "function_call_output", call_id, output: "rain" },
  ];
  expect(await (await post({ ...request, input, stream: true })).text()).toEndWith("data: [DONE]\n\n");
  const { system, messages } = stack.sim.last.body;
  expect(system).toEqual([{ text: "Be brief." }]);
  expect(kindsOf(messages[1])).toEqual(["reasoningContent", "text", "toolUse"]);
  expect(messages[1].content.slice(1)).toMatchObject([{ text: "Looking." }, { toolUse: { toolUseId: "t1" } }]);
  expect(stack.sim.refusals).toEqual([]);
});

test("Chat does not answer without the context of a stored response", async () => {
  expect(await refusal(await post({ input: "Hi", previous_response_id: "resp_1" }))).toMatchObject({
    status: 400,
    code: "unsupported",
  });
});
