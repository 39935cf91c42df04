import { describe, expect, test } from "bun:test";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { zodTextFormat } from "openai/helpers/zod";
import { z } from "zod";
import { API_KEY, SONNET, useStack } from "../../support/harness.ts";
import { kindsOf, weather } from "./support.ts";

const stack = useStack({ env: { HEARTBEAT_SECS: "0.02", HEADER_HOLD_SECS: "0.2" } });

const LANES = [
  {
    model: SONNET,
    thought: { reasoning: ["Two ", "cities."] },
    replayed: ({ messages }) => messages.filter(({ role }) => role === "assistant").flatMap(kindsOf),
    expected: ["reasoningContent", "text", "toolUse", "reasoningContent", "toolUse"],
  },
  {
    model: "gpt-5.4",
    thought: { redacted: "c2VjcmV0" },
    replayed: ({ input }) => input.map((item) => item.role ?? item.type),
    expected: [
      "user",
      "reasoning",
      "assistant",
      "function_call",
      "function_call_output",
      "reasoning",
      "function_call",
      "function_call_output",
    ],
  },
  {
    model: "gpt-oss-20b",
    thought: { reasoning: ["Two ", "cities."], signed: false },
    replayed: ({ input }) => input.map((item) => item.role ?? item.type),
    expected: ["user", "assistant", "function_call", "function_call_output", "function_call", "function_call_output"],
  },
];

describe.each(LANES)("$model", ({ model, thought, replayed, expected }) => {
  const scriptLoop = () =>
    stack.sim.script(
      { blocks: [thought, { text: ["Let me ", "look."] }, { tool: "weather", input: ['{"city"', ':"Paris"}'] }] },
      { blocks: [thought, { tool: "weather", input: { city: "Oslo" } }] },
      { blocks: [{ text: ["Both ", "sunny."] }] },
    );

  test.each([
    [false, "replay"],
    [true, "replay"],
    [false, "chain"],
    [true, "chain"],
  ])("the openai SDK runs a tool loop with reasoning (stream: %p, %s)", async (stream, mode) => {
    scriptLoop();
    const { responses } = stack.openai;
    const cities = [];
    let next = { input: [{ role: "user", content: "Paris and Oslo?" }] };
    let response = {};
    for (let turn = 0; turn < 3; turn++) {
      const request = { model, tools: [weather], reasoning: { effort: "low" }, store: mode === "chain", ...next };
      response = await (stream ? responses.stream(request).finalResponse() : responses.create(request));
      const calls = response.output.filter(({ type }) => type === "function_call");
      cities.push(...calls.map((call) => JSON.parse(call.arguments).city));
      const results = calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: "sunny" }));
      next =
        mode === "chain"
          ? { previous_response_id: response.id, input: results }
          : { input: [...next.input, ...response.output, ...results] };
    }
    expect([cities, response.output_text]).toEqual([["Paris", "Oslo"], "Both sunny."]);
    expect(replayed(stack.sim.last.body)).toEqual(expected);
    expect(stack.sim.refusals).toEqual([]);
  });

  test.each([
    [false, undefined],
    [true, undefined],
    [true, false],
  ])("the AI SDK runs a tool loop with reasoning (stream: %p, store: %p)", async (stream, store) => {
    scriptLoop();
    const sent = [];
    const spy = (url, init) => sent.push(JSON.parse(init.body)) && fetch(url, init);
    const result = await (stream ? streamText : generateText)({
      model: createOpenAI({ baseURL: `${stack.url}/v1`, apiKey: API_KEY, fetch: spy })(model),
      prompt: "Paris and Oslo?",
      tools: { weather: tool({ inputSchema: z.object({ city: z.string() }), execute: () => "sunny" }) },
      stopWhen: stepCountIs(5),
      maxRetries: 0,
      providerOptions: { openai: { forceReasoning: true, reasoningEffort: "low", store } },
    });
    expect(await result.text).toBe("Both sunny.");
    expect(sent[2].input.some(({ type }) => type === "item_reference")).toBe(store !== false);
    expect(replayed(stack.sim.last.body)).toEqual(expected);
    expect(stack.sim.refusals).toEqual([]);
  });

  test("the stream helper keeps its text across heartbeats", async () => {
    stack.sim.script({ blocks: [thought, { text: ["a", "b", "c"] }], delayMs: 300, paceMs: 80 });
    const stream = stack.openai.responses.stream({ model, input: "Hi" });
    const types = [];
    const snapshots = [];
    stream
      .on("event", ({ type }) => types.push(type))
      .on("response.output_text.delta", ({ snapshot }) => snapshots.push(snapshot));
    expect((await stream.finalResponse()).output_text).toBe("abc");
    expect(snapshots).toEqual(["a", "ab", "abc"]);
    expect(types.filter((type) => type === "response.created")).toHaveLength(1);
    expect(types.lastIndexOf("response.in_progress")).toBeGreaterThan(1);
  });

  test("responses.parse gets JSON in the schema", async () => {
    const format = zodTextFormat(z.object({ city: z.string(), people: z.number() }), "place");
    const { output_parsed } = await stack.openai.responses.parse({ model, input: "A city", text: { format } });
    expect(output_parsed).toEqual({ city: expect.any(String), people: expect.any(Number) });
  });

  test("a failure in mid-stream makes the SDK throw", async () => {
    const fault = { kind: "exception", afterFrames: 6, type: "modelStreamErrorException", message: "It fell over" };
    stack.sim.script({ blocks: [{ text: [..."abcdefghij"] }], fault });
    await expect(stack.openai.responses.stream({ model, input: "Hi" }).finalResponse()).rejects.toThrow("It fell over");
  });
});
