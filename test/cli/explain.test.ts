import { expect, setDefaultTimeout, test } from "bun:test";
import { configDir, eventually, NOVA, SONNET, useStack } from "../support/harness.ts";
import { PROCESS_TIMEOUT_MS, runCli } from "../support/process.ts";

setDefaultTimeout(PROCESS_TIMEOUT_MS);
const stack = useStack();

const LONG = "Keep to the house style. ".repeat(400);
const user = { role: "user", content: "Hi" };
const system = { role: "system", content: LONG };

const explain = (args, body = undefined) =>
  runCli(["explain", ...args], { env: stack.sim.env, stdin: body && JSON.stringify(body) });
const report = async (args, body = undefined) => JSON.parse((await explain([...args, "--json"], body)).stdout);

test.each([
  ["/v1/chat/completions", { model: SONNET, messages: [system, user], reasoning_effort: "low" }],
  ["/v1/responses", { model: SONNET, instructions: LONG, input: "Hi", stream: true }],
  ["/v1/messages", { model: SONNET, system: LONG, messages: [user], max_tokens: 99 }],
  ["/v1/messages", { model: NOVA, system: LONG, messages: [user], max_tokens: 99 }],
  ["/v1/completions", { model: NOVA, prompt: "Hi" }],
  ["/v1/embeddings", { model: "cohere.embed-multilingual-v3", input: ["a", "b"] }],
])("for %s it shows the very body that the gateway sends, and sends nothing", async (path, body) => {
  const { api, upstream, body: shown } = await report(["-"], body);
  expect(api).toBe(`POST ${path}`);
  expect(stack.sim.requests).toEqual([]);
  await (await stack.post(path, body)).text();
  expect(shown).toEqual(stack.sim.last.body);
  expect(upstream).toBe(`runtime ${stack.sim.last.path}`);
});

test("it gives the repairs, the cache decisions and the reasoning budget", async () => {
  const call = { id: "a", type: "function", function: { name: "look", arguments: "{}" } };
  const messages = [system, user, { role: "assistant", tool_calls: [call] }, user];
  const long = await report(["-"], { model: SONNET, messages, reasoning_effort: "low" });
  expect(long.repairs).not.toBeEmpty();
  expect(long.cache.join()).toContain("system");
  expect(JSON.stringify(long.body)).toContain(`"budget_tokens":${long.reasoning_budget}`);

  const cwd = configDir({ "short.json": JSON.stringify({ model: NOVA, messages: [user] }) });
  const { stdout } = await runCli(["explain", "short.json", "--model", SONNET], { cwd });
  expect(stdout).toContain(SONNET);
  expect(stdout).toMatch(/cache +none: .*below the floor of 1024 tokens/);
});

test("a model id gives both ids and its entries, and only --catalog asks Bedrock", async () => {
  await eventually(async () => (await stack.request("/v1/models")).ok);
  stack.sim.reset();
  const offline = await report([SONNET]);
  expect(offline).toMatchObject({ call_id: SONNET, match_id: SONNET.slice(3), allowed: true });
  expect(offline.entries).toContain("claude-sonnet-4-5");
  expect(stack.sim.controlRequests).toEqual([]);
  expect((await report(["claude-sonnet-4-5", "--catalog"])).call_id).toBe(SONNET);
  expect(stack.sim.requests).toEqual([]);
});

const linked = { role: "user", content: [{ type: "image_url", image_url: { url: "http://127.0.0.1:9/a.png" } }] };

test.each([
  [["missing.json"], undefined, "missing.json could not be read"],
  [["no such model"], undefined, "is not a Bedrock model id"],
  [["-"], [1], "does not hold a JSON object"],
  [["-"], { messages: [user], n: 2 }, "refuses this request with 400. n"],
  [["-"], { messages: [linked] }, "explain fetches nothing"],
  [["-", "--api", "speech"], { messages: [user] }, "--api is one of chat/completions"],
  [["-", "-H", "no colon"], { messages: [user] }, "name: value"],
])("%j with %j says what is wrong", async (args, body, words) => {
  const { code, stderr } = await explain(args, body);
  expect([code, stderr]).toEqual([1, expect.stringContaining(words)]);
  expect(stderr).toStartWith("bedrock-gateway: ");
});
