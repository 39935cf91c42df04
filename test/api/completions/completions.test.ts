import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { NOVA, SONNET, sseEvents, useStack } from "../../support/harness.ts";
import { recordings, replayOf } from "../../support/recordings.ts";

const stack = useStack();
const blocks = [{ reasoning: "Hm" }, { text: ["upon ", 'a "time"\n晴'] }];

/** The reply as one object, streamed or not. */
async function complete(body, stream = false) {
  const options = stream ? { stream, stream_options: { include_usage: true } } : {};
  const reply = await stack.openai.completions.create({ model: SONNET, prompt: "Once ", ...options, ...body });
  const chunks = stream ? await Array.fromAsync(reply) : [reply];
  const choices = chunks.flatMap(({ choices }) => choices);
  expect(new Set(chunks.map(({ id }) => id)).size).toBe(1);
  return { ...chunks.at(-1), ...choices.at(-1), text: choices.map(({ text }) => text).join("") };
}

describe.each([false, true])("streamed: %p", (stream) => {
  test("the text comes without reasoning, and with its reason and usage", async () => {
    stack.sim.script({ blocks, stopReason: "max_tokens", usage: { inputTokens: 3, outputTokens: 5 } });
    expect(await complete({ max_tokens: 5, temperature: 0 }, stream)).toMatchObject({
      id: expect.stringMatching(/^cmpl-/),
      object: "text_completion",
      model: SONNET,
      index: 0,
      logprobs: null,
      text: 'upon a "time"\n晴',
      finish_reason: "length",
      usage: { prompt_tokens: 3, completion_tokens: 5, total_tokens: 8 },
    });
    expect(stack.sim.last.body).toMatchObject({
      messages: [{ role: "user", content: [{ text: "Once " }] }],
      inferenceConfig: { maxTokens: 5, temperature: 0 },
    });
  });

  test("echo puts the prompt first, and a line break stops the text", async () => {
    stack.sim.script({ blocks });
    expect(await complete({ echo: true, stop: "\n" }, stream)).toMatchObject({
      text: 'Once upon a "time"',
      finish_reason: "stop",
    });
  });

  test("a throttle is retried", async () => {
    stack.sim.script({ error: { type: "ThrottlingException" } }, { blocks });
    expect((await complete({}, stream)).text).toStartWith("upon");
  });
});

test("LangChain's request works", async () => {
  await complete({ prompt: ["Hi"], n: 1, best_of: 1, logit_bias: {}, frequency_penalty: 0, suffix: null });
  expect(stack.sim.last.body.messages[0].content).toEqual([{ text: "Hi" }]);
});

test("a cut stream ends in an error, not in a reason", async () => {
  stack.sim.script({ blocks: [{ text: ["a", "b", "c"] }], fault: { kind: "truncate", afterFrames: 3 } });
  const events = await sseEvents(await stack.post("/v1/completions", { model: NOVA, prompt: "Hi", stream: true }));
  expect(events.map(({ data }) => data)).toMatchObject([
    { choices: [{ text: "a", finish_reason: null }] },
    { choices: [{ text: "b", finish_reason: null }] },
    { error: { code: "upstream_error" } },
    "[DONE]",
  ]);
});

test.each([
  ["suffix", "end"],
  ["n", 2],
  ["best_of", 2],
  ["logprobs", 0],
  ["logit_bias", { 1: 5 }],
  ["prompt", [[1, 2]]],
  ["prompt", ["a", "b"]],
  ["prompt", null],
])("%s: %j is a 400 that names it", async (param, value) => {
  expect(await complete({ [param]: value }).catch((error) => error)).toMatchObject({ status: 400, param });
});

test("no request is a fault of the gateway", async () => {
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.string(), fc.array(fc.string(), { maxLength: 2 }));
  const key = fc.constantFrom("prompt", "stop", "echo", "stream", "logprobs", "max_tokens", "extra_body", "suffix");
  await fc.assert(
    fc.asyncProperty(fc.dictionary(key, value, { maxKeys: 2 }), async (body) => {
      const response = await stack.post("/v1/completions", { model: NOVA, prompt: "Hi", ...body });
      await response.text();
      expect(response.status).toBeOneOf([200, 400]);
    }),
    { seed: 4, numRuns: 150 },
  );
}, 60_000);

for (const recording of recordings("converse", "converse-stream").filter(({ expected }) => expected)) {
  test(`${recording.name} gives its text and usage`, async () => {
    const { text, usage } = recording.expected;
    stack.sim.script(replayOf(recording));
    expect(await complete({}, recording.operation === "converse-stream")).toMatchObject({
      text,
      usage: { prompt_tokens: usage.input + usage.cacheRead + usage.cacheWrite, completion_tokens: usage.output },
    });
  });
}
