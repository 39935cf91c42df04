import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { AnthropicBedrock } from "@anthropic-ai/bedrock-sdk";
import { BedrockClient, GetInferenceProfileCommand, paginateListInferenceProfiles } from "@aws-sdk/client-bedrock";
import {
  ConverseCommand,
  ConverseStreamCommand,
  CountTokensCommand,
  InvokeModelCommand,
  InvokeModelWithResponseStreamCommand,
  ThrottlingException,
} from "@aws-sdk/client-bedrock-runtime";
import { API_KEY, configDir, NOVA, SONNET, useStack } from "../../support/harness.ts";
import { lacks } from "../../support/programs.ts";
import { claude, converse, outcome, sdk, sdkOptions, send } from "./support.ts";

const ARN = `arn:aws:bedrock:us-west-2:123456789012:inference-profile/${SONNET}`;
const stack = useStack({
  env: { AWS_MAX_RETRY_ATTEMPTS: "1" },
  files: { "models.toml": `extends = "builtin"\n[[alias]]\nfrom = "team/writer"\nto = "${SONNET}"` },
});
const blocks = [{ text: ["Grüß ", "dich"] }];
const input = { modelId: SONNET, ...converse() };

describe("the JavaScript SDK", () => {
  test("calls all five operations", async () => {
    stack.sim.respond(() => ({ blocks }));
    const client = sdk(stack.url);
    const whole = await client.send(new ConverseCommand(input));
    expect([whole.output.message.content, typeof whole.$metadata.requestId]).toEqual([
      [{ text: "Grüß dich" }],
      "string",
    ]);
    const events = await Array.fromAsync((await client.send(new ConverseStreamCommand(input))).stream);
    expect(events.flatMap((event) => event.contentBlockDelta?.delta.text ?? [])).toEqual(blocks[0].text);

    const own = { modelId: SONNET, body: JSON.stringify(claude()) };
    const invoked = await client.send(new InvokeModelCommand(own));
    expect(JSON.parse(invoked.body.transformToString()).content[0].text).toBe("Grüß dich");
    const streamed = await client.send(new InvokeModelWithResponseStreamCommand(own));
    const chunks = await Array.fromAsync(streamed.body, ({ chunk }) => JSON.parse(Buffer.from(chunk.bytes)));
    expect([streamed.contentType, chunks.at(-1).type]).toEqual(["application/json", "message_stop"]);

    const counted = await client.send(new CountTokensCommand({ modelId: SONNET, input: { converse: converse() } }));
    expect(counted.inputTokens).toBe(whole.usage.inputTokens);
    expect(stack.sim.requests.at(-1).modelId).toBe(SONNET.slice(3));
  });

  test.each([API_KEY, `Bearer ${API_KEY}`])("signs with %j as its access key id", async (accessKeyId) => {
    const signing = (id) =>
      sdk(stack.url, { authSchemePreference: ["sigv4"], credentials: { accessKeyId: id, secretAccessKey: "any" } });
    expect((await signing(accessKeyId).send(new ConverseCommand(input))).stopReason).toBe("end_turn");
    expect(stack.sim.requests[0].headers.authorization).not.toContain(API_KEY);
    const refusal = await signing(`${accessKeyId}x`)
      .send(new ConverseCommand(input))
      .catch((error) => error);
    expect([refusal.name, refusal.message]).toEqual(["UnrecognizedClientException", "The API key is not valid."]);
  });

  test("retries a throttle, and raises one in a stream as what it is", async () => {
    const fault = { kind: "exception", type: "throttlingException", afterFrames: 2 };
    stack.sim.script({ error: { type: "ServiceUnavailableException" } }, { blocks, fault });
    const { stream, $metadata } = await sdk(stack.url, { maxAttempts: 2 }).send(new ConverseStreamCommand(input));
    expect($metadata.attempts).toBe(2);
    expect(await Array.fromAsync(stream).catch((error) => error)).toBeInstanceOf(ThrottlingException);
  });

  test("lists and describes inference profiles", async () => {
    const client = new BedrockClient(sdkOptions(stack.url));
    const pages = await Array.fromAsync(paginateListInferenceProfiles({ client, pageSize: 5 }, {}));
    const ids = pages.flatMap((page) => page.inferenceProfileSummaries.map((one) => one.inferenceProfileId));
    expect([pages.length > 1, ids.length]).toEqual([true, new Set(ids).size]);
    expect(ids).toContainValues([SONNET, NOVA]);
    const get = (id) => client.send(new GetInferenceProfileCommand({ inferenceProfileIdentifier: id }));
    const profile = await get(SONNET);
    expect(profile.models[0].modelArn).toEndWith(`::foundation-model/${SONNET.slice(3)}`);
    expect((await get(profile.inferenceProfileArn)).inferenceProfileId).toBe(SONNET);
    expect((await get("us.none").catch((error) => error)).name).toBe("ResourceNotFoundException");
  });
});

test("AnthropicBedrock gets a message, a stream, and its own classes of error", async () => {
  const options = { baseURL: `${stack.url}/bedrock`, apiKey: API_KEY, awsRegion: "us-west-2", maxRetries: 0 };
  const { messages } = new AnthropicBedrock(options);
  const request = {
    model: "us.anthropic.claude-opus-4-8",
    max_tokens: 100,
    messages: [{ role: "user", content: "Hi" }],
  };
  stack.sim.script({ blocks }, { blocks }, { blocks, fault: { kind: "truncate", afterFrames: 3 } });
  expect((await messages.create(request)).content[0].text).toBe("Grüß dich");
  expect(await messages.stream(request).finalText()).toBe("Grüß dich");
  await expect(messages.stream(request).finalText()).rejects.toThrow("ended before it was complete");
  const older = { ...request, model: SONNET };
  const headers = { "anthropic-version": "bedrock-2023-05-31" };
  expect((await messages.create(older, { headers })).stop_reason).toBe("end_turn");
  const refusal = await messages.create({ ...request, temperature: 7 }).catch((error) => error);
  expect(refusal).toBeInstanceOf(AnthropicBedrock.BadRequestError);
});

test.skipIf(lacks("boto3-python")).each([
  ["a bearer token", { AWS_BEARER_TOKEN_BEDROCK: API_KEY }],
  ["an access key id", { AWS_ACCESS_KEY_ID: API_KEY, AWS_SECRET_ACCESS_KEY: "any" }],
])(
  "boto3 works with %s",
  async (_, key) => {
    const fault = { kind: "reset", afterFrames: 3 };
    const scripts = {
      Fail: { error: { type: "ModelNotReadyException" } },
      Break: { blocks: [{ text: ["a", "b", "c"] }], paceMs: 20, fault },
    };
    stack.sim.respond(({ body }) => scripts[body.messages?.[0].content[0].text] ?? { blocks });
    const env = { HOME: configDir({}), AWS_EC2_METADATA_DISABLED: "true", AWS_DEFAULT_REGION: "us-west-2", ...key };
    const script = join(import.meta.dir, "boto3-client.py");
    const child = Bun.spawn([Bun.which("boto3-python"), script, `${stack.url}/bedrock`, ARN], {
      env,
      stderr: "inherit",
    });
    expect(await new Response(child.stdout).json()).toEqual({
      converse: "Grüß dich",
      converse_stream: "Grüß dich",
      invoke: ["Grüß dich", true],
      invoke_stream: "message_stop",
      count: true,
      listed: true,
      invalid: ["ValidationException", 400, 0],
      not_ready: ["ModelNotReadyException", 429, 1],
      broken: "serviceUnavailableException",
    });
  },
  30_000,
);

test.each([
  [SONNET, SONNET],
  [encodeURIComponent(SONNET), SONNET],
  [ARN, ARN],
  [encodeURIComponent(ARN), ARN],
  ["team/writer", SONNET],
  ["team%2Fwriter", SONNET],
  ["claude-sonnet-4-5", SONNET],
])("the model %s is called as %s", async (model, called) => {
  expect(await outcome(stack, "converse", converse(), { model })).toBe(200);
  expect(await outcome(stack, "invoke-with-response-stream", claude(), { model })).toBe(200);
  expect(stack.sim.requests.map(({ modelId }) => modelId)).toEqual([called, called]);
});

test.each([
  ["converse", converse(), { model: "%E0%A4%A" }, /^400 ValidationException The path has a broken/],
  ["converse", converse(), { model: "x%2F..%2F..%2Fguardrail%2Fa" }, /^400 ValidationException/],
  ["converse", converse(), { model: "openai.gpt-oss-120b" }, /^400 ValidationException .*mantle/],
  ["converse", "{", {}, /^400 ValidationException The request body is not valid JSON/],
  ["converse", { messages: [{ content: "Hi" }] }, {}, /^400 ValidationException messages\[0\].content/],
  ["converse", { messages: 1 }, { model: ARN }, /^400 ValidationException messages: expected array/],
  ["invoke", claude({ messages: [7] }), {}, /^400 ValidationException messages: must be a list/],
  ["invoke", claude(), { key: "wrong" }, /^403 UnrecognizedClientException/],
  ["invoke", claude(), { headers: { "x-amzn-bedrock-request-metadata": "{" } }, /^400 \w+ requestMetadata/],
  ["async-invoke", {}, {}, /^404 UnknownOperationException/],
])("%s of %j with %j is refused in AWS's shape", async (operation, body, options, expected) => {
  expect(await outcome(stack, operation, body, options)).toMatch(expected);
});

test("with no key, only the listing of profiles answers, and it is empty", async () => {
  const get = (path, headers) => fetch(`${stack.url}/bedrock/inference-profiles${path}`, { headers });
  expect(await (await get("?type=SYSTEM_DEFINED")).json()).toEqual({ inferenceProfileSummaries: [] });
  expect((await get("?type=")).status).toBe(200);
  const refused = [await get(`/${SONNET}`), await get("", { authorization: "Bearer wrong" })];
  expect(refused.map(({ status }) => status)).toEqual([403, 403]);
});

test("another operation of Bedrock's is unknown, and OpenAPI has those that are served", async () => {
  const other = await stack.post("/bedrock/guardrail/a/version/1/apply", {});
  expect([other.status, other.headers.get("x-amzn-errortype")]).toEqual([404, "UnknownOperationException"]);
  const { paths } = await (await stack.request("/openapi.json")).json();
  expect(Object.keys(paths).filter((path) => path.startsWith("/bedrock"))).toHaveLength(8);
  expect(stack.sim.requests).toEqual([]);
});

test.each([
  ["ModelErrorException", 424, "ModelErrorException"],
  ["ServiceQuotaExceededException", 400, "ServiceQuotaExceededException"],
  ["ModelTimeoutException", 408, "ModelTimeoutException"],
  ["InternalServerException", 500, "InternalServerException"],
  ["ThrottlingException", 429, "ThrottlingException"],
  ["InvalidSignatureException", 403, "AccessDeniedException"],
])("Bedrock's %s reaches the client as a %d %s", async (type, status, name) => {
  stack.sim.respond(() => ({ error: { type } }));
  const response = await send(stack, "converse", converse(), { model: type.startsWith("Thr") ? NOVA : SONNET });
  expect([response.status, response.headers.get("x-amzn-errortype")]).toEqual([status, name]);
});
