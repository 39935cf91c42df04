import { expect, test } from "bun:test";
import { LANES } from "../../bench/workloads/lanes.ts";
import { PROMPT_TEXT } from "../../src/api/shared/schema-parts.ts";
import { parseObject } from "../../src/http/body.ts";
import { RawText } from "../../src/json/raw-text.ts";
import { user } from "../support/chat.ts";
import { useStack } from "../support/harness.ts";

const stack = useStack({ env: { AWS_REGIONS: "us-west-2,us-east-2", ENABLE_PROMPT_CACHING: "false" } });
const THOUGHT = 'First "é", then\nthe rest. '.repeat(80);

test.each([
  ["InvokeModel", LANES["messages-invoke"].model],
  ["Converse", "moonshot.kimi-k2-thinking"],
  ["mantle", "openai.gpt-5.6-sol"],
])("thinking that is sent back stays unread, and reaches %s as if it were read", async (_, model) => {
  const tools = [{ name: "add", input_schema: { type: "object" } }];
  const request = { model, max_tokens: 2048, thinking: { type: "enabled", budget_tokens: 1024 }, tools };
  const reasoning = model.startsWith("openai") ? { redacted: btoa("sealed".repeat(400)) } : { reasoning: THOUGHT };
  stack.sim.script({ blocks: [reasoning, { tool: "add", id: "c1" }] });
  const { content } = await stack.anthropic.messages.create({ ...request, messages: [user("Add.")] });
  const answer = user([{ type: "tool_result", tool_use_id: content.at(-1).id, content: "3" }]);
  const next = { ...request, messages: [user("Add."), { role: "assistant", content }, answer] };
  const [block] = parseObject(Buffer.from(JSON.stringify(next)), PROMPT_TEXT).messages[1].content;
  expect([block.thinking, block.signature]).toContainEqual(expect.any(RawText));

  const sent = [];
  // A line break before each value keeps it from being set aside.
  for (const json of [JSON.stringify(next), JSON.stringify(next).replaceAll('":"', '":\n"')]) {
    const response = await stack.post("/v1/messages", json);
    expect(response.status, await response.text()).toBe(200);
    sent.push(stack.sim.last.raw);
  }
  expect(sent[0]).toBe(sent[1]);
  expect(sent[0].length).toBeGreaterThan(THOUGHT.length);
  expect(stack.sim.refusals).toEqual([]);
});
