import { afterAll, beforeEach, expect, test } from "bun:test";
import { ConverseCommand, ConverseStreamCommand } from "@aws-sdk/client-bedrock-runtime";
import { APPLICATION_PROFILE_ARN, converseFrames, startSimulator } from "../../src/simulator/index.ts";
import { call, SONNET, sdkClient, user } from "./client.ts";

const sim = startSimulator({
  models: [{ id: "acme.next", like: "amazon.nova-lite-v1:0", maxOutput: 7 }],
  credentials: [{}, { accessKeyId: "ASIATEMPORARY", sessionToken: "token" }],
});
beforeEach(() => sim.reset());
afterAll(() => sim.stop());

const hello = { modelId: SONNET, messages: [user("hi")] };
const converse = (input, client = sdkClient(sim)) => client.send(new ConverseCommand({ ...hello, ...input }));
const json = {
  type: "object",
  properties: { city: { type: "string" } },
  required: ["city"],
  additionalProperties: false,
};
const toolConfig = { tools: [{ toolSpec: { name: "weather", inputSchema: { json } } }] };

test("a signed call is answered and recorded, ARNs and session tokens included", async () => {
  const credentials = { accessKeyId: "ASIATEMPORARY", secretAccessKey: "simulated-secret", sessionToken: "token" };
  const reply = await converse(
    { modelId: APPLICATION_PROFILE_ARN },
    sdkClient(sim, { region: "eu-west-1", credentials }),
  );
  expect(reply.output.message.content).toEqual([{ text: "This is a simulated reply. You said: hi" }]);
  expect(sim.last).toMatchObject({
    modelId: APPLICATION_PROFILE_ARN,
    region: "eu-west-1",
    status: 200,
    usage: reply.usage,
  });
});

test("a scripted answer follows the model's reasoning, and its text ends at a stop sequence", async () => {
  const additionalModelRequestFields = { thinking: { type: "enabled", budget_tokens: 1024 } };
  sim.script({ answer: [{ tool: "weather", input: { city: "Oslo" } }] }, { answer: "one two three" });
  expect(await converse({ toolConfig, additionalModelRequestFields })).toMatchObject({
    stopReason: "tool_use",
    output: { message: { content: [{ reasoningContent: {} }, { toolUse: { input: { city: "Oslo" } } }] } },
  });
  const stopped = await converse({ inferenceConfig: { stopSequences: [" two"] } });
  expect(stopped.output.message.content).toEqual([{ text: "one" }]);
});

test.each([
  ["InvalidSignatureException", { accessKeyId: "AKIASIMULATED", secretAccessKey: "wrong" }],
  ["UnrecognizedClientException", { accessKeyId: "AKIAOTHER", secretAccessKey: "simulated-secret" }],
  ["UnrecognizedClientException", { accessKeyId: "ASIATEMPORARY", secretAccessKey: "simulated-secret" }],
])("wrong credentials give %s", async (name, credentials) => {
  await expect(converse({}, sdkClient(sim, { credentials }))).rejects.toMatchObject({ name });
});

test("a signature covers the body, and a bearer key must match", async () => {
  await converse({});
  const { headers, body } = sim.last;
  expect((await call(sim, "converse", SONNET, body, { headers })).status).toBe(200);
  expect((await call(sim, "converse", SONNET, { messages: [user("ho")] }, { headers })).status).toBe(403);
  expect((await call(sim, "converse", SONNET, body, { headers: { authorization: "Bearer no" } })).status).toBe(403);
});

test("the default reply thinks, calls the tool that is named, and quotes its result", async () => {
  const settings = { toolConfig, additionalModelRequestFields: { thinking: { type: "enabled", budget_tokens: 1024 } } };
  const messages = [user("Use weather.")];
  const first = await converse({ ...settings, messages });
  const [{ reasoningContent }, { toolUse }] = first.output.message.content;
  expect([first.stopReason, toolUse.input]).toEqual(["tool_use", { city: "simulated" }]);
  expect(reasoningContent.reasoningText.signature).toBeString();
  messages.push(
    first.output.message,
    user({ toolResult: { toolUseId: toolUse.toolUseId, content: [{ text: "sunny" }] } }),
  );
  expect((await converse({ ...settings, messages })).output.message.content[1].text).toEndWith("sunny");
});

test("the default reply obeys a forced tool, a schema, maxTokens and stop sequences", async () => {
  expect((await converse({ toolConfig: { ...toolConfig, toolChoice: { any: {} } } })).stopReason).toBe("tool_use");
  const textFormat = { type: "json_schema", structure: { jsonSchema: { schema: JSON.stringify(json) } } };
  expect((await converse({ outputConfig: { textFormat } })).output.message.content[0].text).toBe(
    '{"city":"simulated"}',
  );
  expect(await converse({ inferenceConfig: { maxTokens: 2 } })).toMatchObject({
    stopReason: "max_tokens",
    usage: { outputTokens: 2 },
  });
  expect(
    await converse({
      inferenceConfig: { stopSequences: [" sim"] },
      additionalModelResponseFieldPaths: ["/stop_sequence"],
    }),
  ).toMatchObject({
    output: { message: { content: [{ text: "This is a" }] } },
    additionalModelResponseFields: { stop_sequence: " sim" },
  });
});

test("a scripted stream has Bedrock's order of events, with no start for text or reasoning", async () => {
  sim.script({
    blocks: [{ reasoning: ["a"] }, { text: ["b", "c"] }, { tool: "f", id: "t", input: ["{}"] }],
    chunkBytes: 7,
  });
  const events = await Array.fromAsync((await sdkClient(sim).send(new ConverseStreamCommand(hello))).stream);
  expect(events.map((event) => Object.keys(event)[0].replace("contentBlock", "")).join(" ")).toBe(
    "messageStart Delta Delta Stop Delta Delta Stop Start Delta Stop messageStop metadata",
  );
  expect(events[7].contentBlockStart.start.toolUse).toEqual({ name: "f", toolUseId: "t" });
});

test("prebuilt frames are the bytes that the server sends, with sorted keys and padding", async () => {
  const script = { blocks: [{ text: "hi" }], usage: { inputTokens: 3, outputTokens: 4 } };
  sim.script(script);
  const sent = Buffer.from(await (await call(sim, "converse-stream", SONNET, { messages: hello.messages })).bytes());
  expect(sent).toEqual(Buffer.concat(converseFrames(script)));
  expect(sent.toString()).toMatch(/:event-type.*:content-type.*:message-type.*"delta":\{"text":"hi"\},"p":"a/s);
});

test("a refused call leaves the queue alone, and the responder follows the queue", async () => {
  sim.script({ error: { type: "ThrottlingException" } });
  sim.respond(({ modelId }) => ({ blocks: [{ text: modelId }] }));
  await expect(converse({ modelId: "acme.next", inferenceConfig: { maxTokens: 8 } })).rejects.toThrow("limit of 7");
  await expect(converse({})).rejects.toMatchObject({ name: "ThrottlingException", $metadata: { httpStatusCode: 429 } });
  expect((await converse({ modelId: "acme.next" })).output.message.content).toEqual([{ text: "acme.next" }]);
});
