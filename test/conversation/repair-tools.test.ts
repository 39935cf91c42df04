import { describe, expect, test } from "bun:test";
import { answered, assistant, call, image, result, sent, tool, user } from "../support/chat.ts";
import { NOVA, useStack } from "../support/harness.ts";

const stack = useStack({ env: { ENABLE_PROMPT_CACHING: "false" } });
const LLAMA = "us.meta.llama3-3-70b-instruct-v1:0";
const tools = [tool()];

function brief({ text, toolUse, toolResult, image: picture }) {
  if (toolResult)
    return `${toolResult.status ?? "result"} ${toolResult.toolUseId}: ${toolResult.content.map(brief).join(" ")}`;
  return toolUse ? `call ${toolUse.toolUseId}` : picture ? "image" : text;
}
const turns = async (messages, extra) =>
  (await sent(stack, { messages, tools, ...extra })).messages.map(({ content }) => content.map(brief));
const specOf = async (definition, extra) =>
  (await sent(stack, { tools: [tool("t", definition)], ...extra })).toolConfig.tools[0].toolSpec;

test("results share one turn and come first, or get a turn of their own where mixing is refused", async () => {
  const messages = [
    user("q"),
    assistant("On it", call("a"), call("b")),
    result("a", "1"),
    user("hurry"),
    result("b", "2"),
  ];
  expect(await turns(messages)).toEqual([
    ["q"],
    ["On it", "call a", "call b"],
    ["result a: 1", "result b: 2", "hurry"],
  ]);
  expect(await turns(messages, { model: LLAMA })).toEqual([
    ["q"],
    ["On it"],
    ["Continue."],
    ["call a", "call b"],
    ["result a: 1", "result b: 2"],
    ["Understood."],
    ["hurry"],
  ]);
});

test("a call without a result gets an error, and a result without a call becomes text", async () => {
  expect(
    await turns([user("q"), assistant(null, call("a")), result("z", "stray"), assistant(null, call("b"))]),
  ).toEqual([
    ["q"],
    ["call a"],
    [expect.stringMatching(/^error a: /), "[Result of tool call z]", "stray"],
    ["call b"],
    [expect.stringMatching(/^error b: /)],
  ]);
});

test("exact repeats are dropped, and different calls that share an id are kept apart", async () => {
  const [, first, firstResults, second, secondResults] = await turns([
    user("q"),
    ...[assistant(null, call("a"), call("a")), result("a", "1"), result("a", "1")],
    ...[
      assistant(null, call("a", "lookup", '{"n":2}'), call("a", "lookup", '{"n":3}')),
      result("a", "2"),
      result("a", "3"),
    ],
  ]);
  expect([first, firstResults]).toEqual([["call a"], ["result a: 1"]]);
  const ids = second.map((block) => block.slice(5));
  expect(new Set(["a", ...ids]).size).toBe(3);
  expect(secondResults).toEqual([`result ${ids[0]}: 2`, `result ${ids[1]}: 3`]);
});

test.each([{ tools: undefined }, { tools: [] }, { tool_choice: "none" }])(
  "with %j the tool history is text and no call is possible",
  async (extra) => {
    const history = await turns(
      [user("q"), assistant(null, call("a", "lookup", '{"x":1}')), result("a", "found")],
      extra,
    );
    expect(history).toEqual([["q"], ['[Called tool lookup (a) with {"x":1}]'], ["[Result of tool call a]", "found"]]);
    expect(stack.sim.last.body.toolConfig).toBeUndefined();
  },
);

test("ids are made legal for each model", async () => {
  const idFor = async (id, model) =>
    (await turns([user("q"), assistant(null, call(id)), result(id)], model && { model }))[1][0].slice(5);
  expect(await idFor("call|1")).toMatch(/^[\w-]{1,64}$/);
  expect(await idFor("functions.lookup:0")).toMatch(/^[\w-]{1,64}$/);
  expect(await idFor("functions.lookup:0", "moonshotai.kimi-k2.5")).toBe("functions.lookup:0");
  expect(await idFor("call_1", "mistral.mistral-large-2407-v1:0")).toMatch(/^[a-zA-Z0-9]{9}$/);
});

test.each([
  ["", {}],
  ['{"path": "a', { arguments: '{"path": "a' }],
  ["[1]", { arguments: "[1]" }],
  ["null", {}],
  [{ already: "parsed" }, { already: "parsed" }],
])("arguments %j are replayed as %j", async (args, input) => {
  const { messages } = await sent(stack, {
    tools,
    messages: [user("q"), assistant(null, call("a", "lookup", args)), result("a")],
  });
  expect(messages[1].content[0].toolUse.input).toEqual(input);
});

test("any result is sent as text, and its images follow it where the model refuses them inside", async () => {
  const history = (content) => [user("q"), assistant(null, call("a")), result("a", content)];
  for (const [content, text] of [
    ["[1,2]", "[1,2]"],
    [[1, 2], "[1,2]"],
    [{ ok: true }, '{"ok":true}'],
    ["", "(no output)"],
  ]) {
    expect((await turns(history(content)))[2]).toEqual([`result a: ${text}`]);
  }
  expect((await turns(history([image()])))[2]).toEqual(["result a: image"]);
  expect((await turns(history([image()]), { model: "global.openai.gpt-6.2-sol" }))[2]).toEqual([
    "result a: (attached below)",
    "image",
  ]);
});

test("Anthropic's blocks and flat tools are accepted by their shape", async () => {
  const messages = [
    user("q"),
    assistant([{ type: "tool_use", id: "a", name: "flat", input: {} }]),
    user([{ type: "tool_result", tool_use_id: "a", content: "no", is_error: true }]),
  ];
  const flat = [
    { name: "flat", input_schema: { type: "object" } },
    { type: "function", name: "flatter", parameters: { type: "object" } },
  ];
  expect(await turns(messages, { tools: flat })).toEqual([["q"], ["call a"], ["error a: no"]]);
  expect(stack.sim.last.body.toolConfig.tools.map(({ toolSpec }) => toolSpec.name)).toEqual(["flat", "flatter"]);
  expect((await turns(messages, { tools: flat, model: "us.writer.palmyra-x4-v1:0" }))[2]).toEqual([
    "result a: Error: no",
  ]);
});

test("a blank description is left out, and root keys only where the model refuses them", async () => {
  const parameters = { $schema: "x", $id: "y", type: "object", properties: {} };
  expect(await specOf({ description: "", parameters })).toEqual({ name: "t", inputSchema: { json: parameters } });
  expect((await specOf({ parameters }, { model: NOVA })).inputSchema.json).toEqual({ type: "object", properties: {} });
});

test("a schema gets an object at its root", async () => {
  for (const parameters of [undefined, {}])
    expect((await specOf({ parameters })).inputSchema.json).toEqual({ type: "object", properties: {} });
  const branch = (kind, key) => ({
    type: "object",
    properties: { kind: { const: kind }, [key]: { type: "string" } },
    required: ["kind", key],
  });
  const { json } = (
    await specOf({ parameters: { anyOf: [branch("a", "x"), { $ref: "#/$defs/b" }], $defs: { b: branch("b", "y") } } })
  ).inputSchema;
  expect(json).toMatchObject({ type: "object", required: ["kind"], description: expect.stringContaining('"anyOf"') });
  expect(json.properties).toEqual({
    kind: { anyOf: [{ const: "a" }, { const: "b" }] },
    x: { type: "string" },
    y: { type: "string" },
  });
});

test("strict is forwarded only when both the model and the schema qualify", async () => {
  const closed = {
    type: "object",
    properties: { a: { type: "string" } },
    required: ["a"],
    additionalProperties: false,
  };
  const strictOf = async (parameters, extra) => (await specOf({ strict: true, parameters }, extra)).strict;
  expect(await strictOf(closed)).toBe(true);
  expect(await strictOf(closed, { model: NOVA })).toBeUndefined();
  expect(await strictOf({ ...closed, additionalProperties: undefined })).toBeUndefined();
  for (const a of [{ oneOf: [{ type: "string" }] }, { type: "number", minimum: 1 }, { $ref: "#" }]) {
    expect(await strictOf({ ...closed, properties: { a } })).toBeUndefined();
  }
  const many = await sent(stack, {
    tools: Array.from({ length: 25 }, (_, at) => tool(`t${at}`, { strict: true, parameters: closed })),
  });
  expect(many.toolConfig.tools.filter(({ toolSpec }) => toolSpec.strict)).toHaveLength(20);
});

test("a tool that cannot be forced is asked for in words", async () => {
  const body = await sent(stack, {
    model: "us.anthropic.claude-opus-5-5",
    tools,
    tool_choice: { type: "function", function: { name: "lookup" } },
  });
  expect(body.toolConfig.toolChoice).toBeUndefined();
  expect(body.messages[0].content).toEqual([{ text: "Hi" }, { text: "Respond by calling the lookup tool." }]);
});

describe.each([false, true])("stream: %p", (stream) => {
  test("illegal names are aliased everywhere without collisions, and restored in the reply", async () => {
    const names = ["a.b", "a_b", "a b", `${"x".repeat(70)}1`, `${"x".repeat(70)}2`];
    stack.sim.respond(({ body }) => ({
      blocks: body.toolConfig.tools.map(({ toolSpec }) => ({ tool: toolSpec.name })),
    }));
    const messages = [user("q"), assistant(null, call("c", "a.b")), result("c")];
    const request = {
      stream,
      messages,
      tools: names.map((name) => tool(name)),
      tool_choice: { type: "function", function: { name: "a.b" } },
    };
    const reply = await answered(stack, undefined, request);
    expect(reply.calls.map((one) => one.function.name)).toEqual(names);
    const { toolConfig, messages: history } = stack.sim.last.body;
    expect([toolConfig.toolChoice.tool.name, history[1].content[0].toolUse.name]).toEqual(
      Array(2).fill(toolConfig.tools[0].toolSpec.name),
    );
  });

  test("calls are counted from 0, and one without arguments has {}", async () => {
    const { calls } = await answered(
      stack,
      { blocks: [{ text: "x" }, { tool: "lookup", id: "a", input: [""] }] },
      { stream, tools },
    );
    expect(calls).toEqual([call("a")]);
  });

  test("parallel_tool_calls false gives one call at most, and is harmless without tools", async () => {
    const blocks = [
      { tool: "lookup", id: "a" },
      { tool: "lookup", id: "b" },
    ];
    expect((await answered(stack, { blocks }, { stream, tools, parallel_tool_calls: false })).calls).toEqual([
      call("a"),
    ]);
    expect((await sent(stack, { stream, parallel_tool_calls: false, tool_choice: "auto" })).toolConfig).toBeUndefined();
  });

  test("a model that cannot stream tools is called unstreamed", async () => {
    expect(
      (await answered(stack, { blocks: [{ tool: "lookup", id: "a" }] }, { model: LLAMA, stream, tools })).calls,
    ).toEqual([call("a")]);
    expect(stack.sim.requests.map(({ operation }) => operation)).toEqual(["converse"]);
  });
});
