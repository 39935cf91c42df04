import { expect, test } from "bun:test";
import { SONNET, useStack } from "../../support/harness.ts";

const stack = useStack();
const messages = [{ role: "user", content: "Weather in Paris and Oslo?" }];
const weather = {
  type: "function",
  function: {
    name: "weather",
    description: "The weather in a city",
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
};
const twoCalls = {
  blocks: [
    { text: ["Let me ", "look."] },
    { tool: "weather", id: "tooluse_a", input: ['{"city"', ':"Paris"}'] },
    { tool: "weather", id: "tooluse_b", input: { city: "Oslo" } },
  ],
};

test("an unstreamed completion has its text, reason and usage", async () => {
  const usage = {
    inputTokens: 10,
    cacheReadInputTokens: 20,
    cacheWriteInputTokens: 30,
    outputTokens: 8,
    totalTokens: 68,
  };
  stack.sim.script({ blocks: [{ text: 'Sunny, "très" 晴\n' }], usage });
  const completion = await stack.openai.chat.completions.create({ model: SONNET, messages });
  expect(completion).toMatchObject({ object: "chat.completion", model: SONNET });
  expect(completion.choices).toEqual([
    {
      index: 0,
      message: { role: "assistant", content: 'Sunny, "très" 晴\n', refusal: null },
      logprobs: null,
      finish_reason: "stop",
    },
  ]);
  expect(completion.usage).toEqual({
    prompt_tokens: 60,
    completion_tokens: 8,
    total_tokens: 68,
    prompt_tokens_details: { cached_tokens: 20, cache_write_tokens: 30 },
  });
});

test.each([{}, { chunkBytes: 7 }, { paceMs: 1 }])(
  "the stream helper assembles parallel calls (%j)",
  async (delivery) => {
    stack.sim.script({ ...twoCalls, ...delivery });
    const request = { model: SONNET, messages, tools: [weather], stream_options: { include_usage: true } };
    const { choices, usage } = await stack.openai.chat.completions.stream(request).finalChatCompletion();
    expect(choices[0].finish_reason).toBe("tool_calls");
    expect(choices[0].message.content).toBe("Let me look.");
    expect(choices[0].message.tool_calls).toMatchObject([
      { id: "tooluse_a", type: "function", function: { name: "weather", arguments: '{"city":"Paris"}' } },
      { id: "tooluse_b", type: "function", function: { name: "weather", arguments: '{"city":"Oslo"}' } },
    ]);
    expect(usage.total_tokens).toBe(stack.sim.last.usage.totalTokens);
  },
);

test.each([false, true])("runTools finishes a tool loop with reasoning (stream: %p)", async (stream) => {
  stack.sim.script(
    { blocks: [{ reasoning: ["Two ", "cities."] }, ...twoCalls.blocks] },
    { blocks: [{ text: "Both sunny." }] },
  );
  const tool = {
    ...weather,
    function: { ...weather.function, parse: JSON.parse, function: ({ city }) => `${city}: sunny` },
  };
  const runner = stack.openai.chat.completions.runTools({
    model: SONNET,
    messages,
    tools: [tool],
    stream,
    reasoning_effort: "low",
  });
  expect(await runner.finalContent()).toBe("Both sunny.");
  const { messages: sent, additionalModelRequestFields } = stack.sim.last.body;
  expect(sent[1].content.map((block) => Object.keys(block)[0])).toEqual([
    "reasoningContent",
    "text",
    "toolUse",
    "toolUse",
  ]);
  expect(sent[1].content[1]).toEqual({ text: "Let me look." });
  expect(sent[2].content).toEqual([
    { toolResult: { toolUseId: "tooluse_a", content: [{ text: "Paris: sunny" }] } },
    { toolResult: { toolUseId: "tooluse_b", content: [{ text: "Oslo: sunny" }] } },
  ]);
  expect(additionalModelRequestFields.reasoning_config.type).toBe("enabled");
  expect(stack.sim.refusals).toEqual([]);
});

test("an exception in mid-stream makes the SDK throw", async () => {
  const fault = {
    kind: "exception",
    afterFrames: 2,
    type: "modelStreamErrorException",
    message: "The model fell over",
  };
  stack.sim.script({ blocks: [{ text: ["a", "b", "c"] }], fault });
  await expect(stack.openai.chat.completions.stream({ model: SONNET, messages }).finalContent()).rejects.toThrow(
    "The model fell over",
  );
});

test("the SDK lists and retrieves models", async () => {
  const { data } = await stack.openai.models.list();
  expect(data).toContainEqual({ id: SONNET, object: "model", created: 0, owned_by: "bedrock" });
  expect((await stack.openai.models.retrieve(SONNET)).id).toBe(SONNET);
});
