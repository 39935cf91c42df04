import { expect, test } from "bun:test";
import { assistant, call, image, PNG, result, sent, tool, user, words } from "../../support/chat.ts";
import { useStack } from "../../support/harness.ts";

const stack = useStack({ env: { ENABLE_PROMPT_CACHING: "false" } });
const tools = [tool()];
const picture = { image: { format: "png", source: { bytes: PNG } } };
const resultTurn = async (content) =>
  (await sent(stack, { tools, messages: [user(words(2000)), assistant(null, call("a")), result("a", content)] }))
    .messages[2].content;

test("a cache marker on a part of a tool message goes after the result", async () => {
  expect(await resultTurn([{ type: "text", text: "r", cache_control: { type: "ephemeral" } }])).toEqual([
    { toolResult: { toolUseId: "a", content: [{ text: "r" }] } },
    { cachePoint: { type: "default" } },
  ]);
});

test.each([[[{ type: "file", path: "a.txt" }]], [{ type: "text", value: "kept" }], [{ type: "image", width: 3 }]])(
  "the tool result %j is data, not a content part",
  async (content) => {
    expect((await resultTurn(content))[0].toolResult.content).toEqual([{ text: JSON.stringify(content) }]);
  },
);

test.each([
  { type: "image", data: PNG, mimeType: "image/png" },
  { type: "input_image", image_url: `data:image/png;base64,${PNG}` },
])("a tool's $type is an image, not its base64 as text", async (part) => {
  expect((await resultTurn([part]))[0].toolResult.content).toEqual([picture]);
});

test.each([Buffer.from(PNG, "base64").toString("base64url"), encodeURIComponent(PNG), PNG.replace(/.{76}/g, "$&\r\n")])(
  "base64 in another spelling is made standard (%#)",
  async (data) => {
    const { messages } = await sent(stack, { messages: [user([image(`data:image/png;base64,${data}`)])] });
    expect(messages[0].content).toEqual([picture]);
  },
);

test("reasoning and calls in a user turn are told as text", async () => {
  const content = [
    { type: "thinking", thinking: "Hm.", signature: "s" },
    { type: "tool_use", id: "a", name: "lookup", input: {} },
  ];
  expect((await sent(stack, { tools, messages: [user(content)] })).messages[0].content).toEqual([
    { text: "Hm." },
    { text: "[Called tool lookup (a) with {}]" },
  ]);
});

test("functions count beside an empty list of tools", async () => {
  const { toolConfig } = await sent(stack, { tools: [], functions: [tool().function] });
  expect(toolConfig.tools[0].toolSpec.name).toBe("lookup");
});
