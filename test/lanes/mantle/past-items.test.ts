import { expect, test } from "bun:test";
import { PNG, user } from "../../support/chat.ts";
import { useStack } from "../../support/harness.ts";

const stack = useStack({ env: { AWS_REGIONS: "us-east-2" } });
const [SOL, LUNA] = ["openai.gpt-5.6-sol", "openai.gpt-5.6-luna"];
const patch = { type: "custom", name: "patch" };
const respond = (input, extra = {}) => stack.openai.responses.create({ model: SOL, store: false, input, ...extra });

test("Codex's own items are retold, and the rest of the request is still forwarded", async () => {
  const action = { type: "exec", command: ["ls"], env: {} };
  await respond(
    [
      { type: "context_compaction" },
      { type: "context_compaction", encrypted_content: "b3RoZXI" },
      { type: "ghost_snapshot", ghost_commit: {} },
      {
        type: "agent_message",
        author: "a",
        recipient: "b",
        content: [{ type: "encrypted_content", encrypted_content: "It is 12." }],
      },
      { type: "local_shell_call", call_id: "c1", status: "completed", action },
      { type: "function_call_output", call_id: "c1", output: "a.txt" },
      { type: "local_shell_call", call_id: "c2", status: "completed", action },
      { type: "local_shell_call_output", id: "c2", output: "b.txt" },
    ],
    { tools: [patch] },
  );
  const called = { type: "function_call", name: "local_shell", arguments: JSON.stringify({ action }) };
  expect([stack.sim.refusals, stack.sim.last.body.tools]).toEqual([[], [patch]]);
  expect(stack.sim.last.body.input).toEqual([
    user(expect.stringContaining("Left out: a summary")),
    user(['Message from agent "a" to "b":', "It is 12."].map((text) => ({ type: "input_text", text }))),
    { ...called, call_id: "c1" },
    { type: "function_call_output", call_id: "c1", output: "a.txt" },
    { ...called, call_id: "c2" },
    { type: "function_call_output", call_id: "c2", output: "b.txt" },
  ]);
});

test("any other item that mantle turns out not to know makes the request a translated one", async () => {
  const message = "invalid request body: Invalid 'input': value did not match any expected variant";
  stack.sim.script({ error: { type: "ValidationException", message } });
  await respond([{ type: "from_a_later_codex" }, user("Go on.")]);
  expect(stack.sim.requests.map(({ body }) => body.input.length)).toEqual([2, 1]);
});

test("an image gets a detail if it has none, from a tool too", async () => {
  const image = { type: "input_image", image_url: `data:image/png;base64,${PNG}` };
  const call = { type: "custom_tool_call", call_id: "c", name: "patch", input: "" };
  const output = { type: "custom_tool_call_output", call_id: "c", output: [image] };
  await respond([user([image, { ...image, detail: "low" }]), call, output], { tools: [patch] });
  const { input } = stack.sim.last.body;
  expect([...input[0].content, ...input[2].output].map(({ detail }) => detail)).toEqual(["auto", "low", "auto"]);
});

test("after a change of model, the old one's reasoning is left out and the new one's is kept", async () => {
  const asked = { reasoning: { effort: "low" }, tools: [{ type: "function", name: "add" }] };
  const sealed = (items) => items.flatMap((item) => item.encrypted_content ?? []);
  stack.sim.script({ blocks: [{ redacted: "c29s" }, { text: "5" }] });
  const first = await respond([user("Add.")], asked);
  const history = [user("Add."), ...first.output, user("Double it.")];
  stack.sim.script({ blocks: [{ redacted: "bHVuYQ==" }, { tool: "add", id: "c1" }] });
  const second = await respond(history, { ...asked, model: LUNA });
  expect(stack.sim.refusals.map(({ refusal }) => refusal)).toEqual([
    expect.stringContaining("created for a different"),
  ]);
  const looping = [...history, ...second.output, { type: "function_call_output", call_id: "c1", output: "10" }];
  await respond(looping, { ...asked, model: LUNA });
  expect(sealed(stack.sim.last.body.input)).toEqual([second.output[0].encrypted_content]);
  // A change in the middle of a tool loop loses all of it.
  await respond(looping, asked);
  expect(sealed(stack.sim.last.body.input)).toEqual([]);
});

test("a turn with text before its tool result does not end the running tool loop", async () => {
  const tools = [{ name: "add", input_schema: { type: "object" } }];
  const thinking = { type: "enabled", budget_tokens: 1024 };
  const ask = (model, messages) =>
    stack.anthropic.messages.create({ model, max_tokens: 2000, thinking, tools, messages });
  const said = ({ content }) => ({ role: "assistant", content });
  const sealed = () => stack.sim.last.body.input.flatMap((item) => item.encrypted_content ?? []);
  stack.sim.script({ blocks: [{ redacted: "c29s" }, { text: "5" }] });
  const history = [user("Add."), said(await ask(SOL, [user("Add.")])), user("Double it.")];
  stack.sim.script({ blocks: [{ redacted: "bHVuYQ==" }, { tool: "add", id: "c1" }] });
  const calling = await ask(LUNA, history);
  const result = { type: "tool_result", tool_use_id: calling.content.at(-1).id, content: "10" };
  await ask(LUNA, [...history, said(calling), user([result])]);
  const ofLoop = sealed();
  expect(ofLoop).toHaveLength(1);
  await ask(LUNA, [...history, said(calling), user([{ type: "text", text: "Here it is." }, result])]);
  expect(sealed()).toEqual(ofLoop);
});
