import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { signReasoning } from "../../../src/simulator/index.ts";
import { NOVA, SONNET, useStack } from "../../support/harness.ts";
import { ask, call, LONG, OPUS, PNG, result, text, weather } from "./fixtures.ts";

const stack = useStack();
const RUNS = { seed: 4, numRuns: Number(process.env.FUZZ_RUNS ?? 250) };
const some = (record) => fc.record(record, { requiredKeys: [] });
const model = fc.constantFrom(SONNET, OPUS, NOVA, "us.anthropic.claude-opus-4-6-v1");
const role = fc.constantFrom("user", "user", "assistant", "system");

test("any history of well-formed blocks is made acceptable at the first try", async () => {
  const block = fc.constantFrom(
    text("Hi "),
    text(""),
    text(LONG, { cache_control: { type: "ephemeral", ttl: "1h" } }),
    text(" ", { cache_control: { type: "ephemeral" } }),
    { type: "thinking", thinking: "Hm", signature: signReasoning("Hm") },
    { type: "thinking", thinking: "Hm", signature: "" },
    { type: "image", source: { type: "base64", media_type: "image/gif", data: PNG } },
    { type: "search_result", source: "s", title: "t", content: [text("Found")] },
    result("a", "", { is_error: true }),
  );
  const turn = fc.oneof(
    fc.record({ role, content: fc.array(block, { maxLength: 3 }) }),
    fc
      .array(fc.oneof(block, fc.constant(call("a"))), { maxLength: 3 })
      .map((content) => ({ role: "assistant", content })),
  );
  const options = some({
    tools: fc.constant([weather]),
    tool_choice: fc.constantFrom({ type: "any" }, { type: "none" }),
    thinking: fc.constantFrom({ type: "adaptive" }, { type: "enabled", budget_tokens: 10 }, { type: "disabled" }),
    system: fc.array(block, { maxLength: 2 }),
    temperature: fc.constant(0.5),
  });
  const messages = fc.array(turn, { minLength: 1, maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(model, messages, options, async (model, messages, options) => {
      stack.sim.reset();
      const response = await stack.post("/v1/messages", ask({ model, messages, ...options }));
      expect([response.status, stack.sim.refusals]).toEqual([200, []]);
    }),
    RUNS,
  );
}, 60_000);

test("no request is a fault of the gateway", async () => {
  const junk = fc.jsonValue({ maxDepth: 2 });
  const word = fc.constantFrom("", "a", "__proto__", "constructor", "toolu_gw_", PNG, "http://", "data:,", null);
  const type = fc.constantFrom(
    ...["text", "image", "document", "tool_use", "tool_result", "thinking", "redacted_thinking", "search_result"],
    ...["tool_reference", "tool_addition", "tool_removal", "compaction", "server_tool_use", "constructor"],
  );
  const { block } = fc.letrec((tie) => {
    const content = fc.oneof({ maxDepth: 2 }, junk, fc.array(tie("block"), { maxLength: 2 }));
    const kind = fc.constantFrom("base64", "text", "content", "url");
    const source = fc.record({ type: kind, data: word, url: word, content }, { requiredKeys: ["type"] });
    const tool = some({ name: word, definition: fc.oneof(junk, some({ name: word })) });
    const words = Object.fromEntries(
      ["text", "id", "name", "tool_use_id", "signature", "data"].map((key) => [key, word]),
    );
    return { block: fc.record({ type, ...words, source, content, tool, input: junk }, { requiredKeys: ["type"] }) };
  });
  const blocks = fc.array(block, { maxLength: 2 });
  const options = some({
    system: blocks,
    tools: fc.array(some({ type: word, name: word, input_schema: fc.object({ maxDepth: 1 }) }), { maxLength: 2 }),
    thinking: some({ type: junk, budget_tokens: junk, display: junk, block_binding: junk }),
    output_config: some({ effort: word }),
    context_management: fc.constant({ edits: [{ type: "__proto__" }] }),
    metadata: junk,
    stream: fc.boolean(),
  });
  const messages = fc.array(fc.record({ role, content: blocks }), { minLength: 1, maxLength: 2 });
  const path = fc.constantFrom("/v1/messages", "/v1/messages/count_tokens");
  await fc.assert(
    fc.asyncProperty(path, model, messages, options, async (path, model, messages, options) => {
      const response = await stack.post(path, ask({ model, messages, ...options }));
      await response.text();
      expect(response.status).toBeOneOf([200, 400]);
    }),
    RUNS,
  );
}, 60_000);
