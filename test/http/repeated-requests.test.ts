import { expect, test } from "bun:test";
import { ENCODERS } from "../../bench/workloads/long-agent.ts";
import { asBuffer } from "../../src/core/chunks.ts";
import { ByteWriter } from "../../src/json/byte-writer.ts";
import { assistant, call, image, PNG, result, system, user } from "../support/chat.ts";
import { eventually, NOVA, SONNET, useStack } from "../support/harness.ts";

const stack = useStack({ env: { AWS_REGIONS: "us-east-2" } });
const [GPT, OSS] = ["openai.gpt-5.4", "openai.gpt-oss-120b"];
/** Long enough for the body to be remembered. */
const RULES = "Be brief. ".repeat(900);
const SHORT = "déjà vu <→>";
const ARGUMENTS = `{"path": "${SHORT}", "id": 18446744073709551615, "lines": [1.0, {"a": null}]}`;
const SCHEMA = { type: "object", properties: { path: { type: "string", description: SHORT.repeat(9) } } };
const NO_CACHE = { prompt_caching: { system: false, messages: false } };
const text = (type = "text") => ({ type, text: SHORT });

/** A line break before each value keeps everything from being set aside. */
const plainly = (body) => JSON.stringify(body, null, 1).replace(/^( *"[^"]*":) /gm, "$1\n");

const chat = () => ({
  messages: [
    system(RULES),
    user([text(), image()]),
    assistant(`<think>${SHORT}</think>${SHORT}`, call("a", "edit", ARGUMENTS), call("b", "edit", '{"cut": "of')),
    result("a", SHORT),
    result("b", [text()]),
    result("c", { text: SHORT }),
    user(SHORT),
  ],
  tools: [{ type: "function", function: { name: "edit", description: SHORT, parameters: SCHEMA } }],
});

const responses = () => ({
  instructions: SHORT,
  input: [
    { role: "developer", content: RULES },
    user([text("input_text"), { type: "input_image", image_url: `data:image/png;base64,${PNG}` }]),
    { type: "reasoning", summary: [text("summary_text")], content: [text("reasoning_text")] },
    { role: "assistant", content: [text("output_text")] },
    { type: "function_call", call_id: "a", name: "edit", arguments: ARGUMENTS },
    { type: "function_call_output", call_id: "a", output: ARGUMENTS },
    { type: "custom_tool_call", call_id: "b", name: "patch", input: ARGUMENTS },
    { type: "custom_tool_call_output", call_id: "b", output: [text("input_text")] },
    { type: "tool_search_call", call_id: "c", execution: "client", arguments: ARGUMENTS },
    { type: "tool_search_output", call_id: "c", execution: "client", tools: [] },
    user(SHORT),
  ],
  tools: [
    { type: "function", name: "edit", description: SHORT, parameters: SCHEMA },
    { type: "custom", name: "patch", description: SHORT },
  ],
});

const messages = () => ({
  max_tokens: 100,
  system: [{ type: "text", text: RULES }],
  messages: [
    user([text(), { type: "document", source: { type: "text", media_type: "text/plain", data: SHORT } }]),
    assistant([text(), { type: "tool_use", id: "a", name: "edit", input: { path: SHORT, more: { a: ARGUMENTS } } }]),
    user([{ type: "tool_result", tool_use_id: "a", content: [text()] }]),
    assistant(SHORT),
    user([{ type: "search_result", source: SHORT, title: SHORT, content: [text()] }, text()]),
  ],
  tools: [{ name: "edit", description: SHORT, input_schema: SCHEMA }],
});

const converse = () => ({
  system: [{ text: RULES }],
  messages: [
    user([{ text: SHORT }]),
    assistant([{ toolUse: { toolUseId: "a", name: "edit", input: { path: SHORT } } }]),
    user([{ toolResult: { toolUseId: "a", content: [{ text: ARGUMENTS }] } }, { text: SHORT }]),
  ],
  toolConfig: { tools: [{ toolSpec: { name: "edit", description: SHORT, inputSchema: { json: SCHEMA } } }] },
});

const GUARDED = { guardrailConfig: { guardrailIdentifier: "abc123", guardrailVersion: "1" } };
const invoked = { ...messages(), anthropic_version: "bedrock-2023-05-31" };
const CASES = [
  ...[SONNET, NOVA, GPT, OSS].flatMap((model) => [
    ["/v1/chat/completions", model, { model, ...chat() }],
    ["/v1/responses", model, { model, ...responses() }],
    ["/v1/responses/input_tokens", model, { model, ...responses() }],
    ["/v1/messages", model, { model, ...messages() }],
    ["/v1/messages/count_tokens", model, { model, ...messages() }],
  ]),
  ["/v1/chat/completions", "a guardrail", { model: SONNET, ...chat(), ...GUARDED }],
  ["/v1/responses", "a stream", { model: SONNET, ...responses(), stream: true }],
  [`/bedrock/model/${SONNET}/converse`, "its own body", converse()],
  [`/bedrock/model/${SONNET}/invoke`, "its own body", invoked],
];

/** What Bedrock and the client got, less the ids and times. */
async function outcome(path, json) {
  stack.sim.reset();
  const response = await stack.post(path, json);
  const reply = (await response.text()).replace(/"(id|\w+_id|created|\w+_at|latencyMs)":("[^"]*"|\d+)/g, "");
  return { status: response.status, reply, sent: stack.sim.requests.map(({ raw }) => raw) };
}

async function expectPlainOutcome(path, body, spell) {
  const expected = await outcome(path, plainly(body));
  for (let time = 0; time < 3; time++) expect(await outcome(path, spell(body))).toEqual(expected);
  return expected;
}

test.each(CASES)("%s with %s has the plain outcome each time", async (path, _, body) => {
  for (const spell of Object.values(ENCODERS)) {
    const { status, reply } = await expectPlainOutcome(path, { ...body, ...NO_CACHE }, spell);
    expect(status, reply).toBe(200);
  }
});

test("truncation cuts in one place each time, with a very long text in a call's arguments", async () => {
  const args = JSON.stringify({ text: "你好".repeat(12_000) });
  const input = [
    user("Write it."),
    { type: "function_call", call_id: "a", name: "edit", arguments: args },
    { type: "function_call_output", call_id: "a", output: "done" },
    ...Array.from({ length: 16 }, (_, at) => ({ role: at % 2 ? "user" : "assistant", content: RULES + RULES })),
  ];
  const body = { model: SONNET, input, truncation: "auto", ...NO_CACHE };
  const kept = [];
  for (const spell of [plainly, JSON.stringify, JSON.stringify, JSON.stringify]) {
    stack.sim.script({ error: { type: "ValidationException", message: "Input is too long for requested model." } });
    expect((await stack.post("/v1/responses", spell(body))).status).toBe(200);
    kept.push(stack.sim.last.body.messages.length);
  }
  expect(kept[0]).toBeLessThan(input.length);
  expect(kept).toEqual(Array(4).fill(kept[0]));
});

test("the buffers that requests share are wiped soon after", async () => {
  const secret = "the secret plan ";
  stack.sim.script({ blocks: [{ text: secret }] });
  await (await stack.chat({ messages: [user(secret.repeat(500))], stream: true })).text();
  const shared = () => [ByteWriter.scratch().view(), asBuffer(new Uint8Array())];
  const holdsIt = ({ buffer }) => Buffer.from(buffer).includes(secret);
  expect(await eventually(() => !shared().some(holdsIt))).toBe(true);
});

test.each([SONNET, GPT])("a stored turn of %s is listed and continued as a plain one is", async (model) => {
  const stored = async (spell) => {
    const { id } = await (await stack.post("/v1/responses", spell({ model, ...responses(), ...NO_CACHE }))).json();
    const { data } = await (await stack.request(`/v1/responses/${id}/input_items`)).json();
    const next = { model, input: SHORT, tools: responses().tools, previous_response_id: id, ...NO_CACHE };
    return { items: data.map(({ id, ...item }) => item), next: await outcome("/v1/responses", spell(next)) };
  };
  const expected = await stored(plainly);
  expect([expected.items.length, expected.next.status]).toEqual([responses().input.length, 200]);
  for (let time = 0; time < 3; time++) expect(await stored(ENCODERS.python)).toEqual(expected);
});
