import { describe, expect, test } from "bun:test";
import { MovableClock } from "../../../src/simulator/index.ts";
import { describeEachStore } from "../../stores/each-store.ts";
import { allFiles } from "../../stores/redis-server.ts";
import { eventually, SONNET, startStack, useStack } from "../../support/harness.ts";
import { startTeam, times } from "../../teams/team.ts";
import { openSocket } from "./socket.ts";
import { post, refusal, respond, weather } from "./support.ts";
import { failure, hanging, said, saying, sdkOf, words } from "./turns.ts";

const stack = useStack({ env: { MAX_BODY_SIZE_MB: "1" } });
const user = (content) => ({ role: "user", content });
const itemsOf = ({ openai }, id, query = {}) =>
  Array.fromAsync(openai.conversations.items.list(id, { order: "asc", limit: 100, ...query }));
const textsOf = async (...given) => (await itemsOf(...given)).map(({ content }) => content[0].text);
const newConversation = async ({ openai }, ...texts) =>
  (await openai.conversations.create({ items: texts.map(user) })).id;

test("a conversation is created, read, changed and deleted", async () => {
  const { conversations } = stack.openai;
  const made = await conversations.create({ metadata: { topic: "fjords" }, items: [user("Hei")] });
  expect(made).toEqual({
    id: made.id,
    object: "conversation",
    created_at: expect.any(Number),
    metadata: { topic: "fjords" },
  });
  expect(await conversations.retrieve(made.id)).toEqual(made);
  expect(await conversations.update(made.id, { metadata: { a: "b" } })).toEqual({ ...made, metadata: { a: "b" } });
  expect(await textsOf(stack, made.id)).toEqual(["Hei"]);
  expect(await conversations.delete(made.id)).toEqual({ id: made.id, object: "conversation.deleted", deleted: true });
  const uses = [
    conversations.retrieve(made.id),
    conversations.update(made.id, { metadata: {} }),
    conversations.delete(made.id),
    conversations.items.list(made.id),
    conversations.items.create(made.id, { items: [user("Hi")] }),
    stack.openai.responses.create({ model: SONNET, input: "Hi", conversation: made.id }),
    conversations.retrieve("conv_1"),
  ];
  for (const { status } of await Promise.all(uses.map(failure))) expect(status).toBe(404);
});

test("it needs no body", async () => {
  expect(await itemsOf(stack, (await stack.openai.conversations.create(null)).id)).toEqual([]);
});

test("items are added, read, paged in both orders and deleted", async () => {
  const { items } = stack.openai.conversations;
  const conversation_id = await newConversation(stack);
  const texts = Array.from({ length: 45 }, (_, at) => `é\n${at}`);
  const added = await items.create(conversation_id, { items: texts.map((text) => ({ ...user(text), id: "same" })) });
  const [first, second] = added.data;
  const content = [{ type: "input_text", text: texts[0] }];
  expect(first).toEqual({ id: "same", type: "message", role: "user", status: "completed", content });
  expect(await items.retrieve(second.id, { conversation_id })).toEqual(second);
  const page = await (await stack.request(`/v1/conversations/${conversation_id}/items`)).json();
  expect(page).toMatchObject({ object: "list", first_id: added.last_id, last_id: added.data[25].id, has_more: true });
  expect(await textsOf(stack, conversation_id, { limit: 9 })).toEqual(texts);
  expect(await textsOf(stack, conversation_id, { limit: 7, order: "desc" })).toEqual(texts.toReversed());
  expect((await items.delete(second.id, { conversation_id })).id).toBe(conversation_id);
  for (const use of ["retrieve", "delete"])
    expect((await failure(items[use](second.id, { conversation_id }))).status).toBe(404);
  await respond(stack, { conversation: conversation_id });
  expect(said(stack)).toEqual([...texts.toSpliced(1, 1), "Hi"]);
});

describe.each([SONNET, "gpt-5.4"])("%s", (model) => {
  test.each([false, true])(
    "a tool loop reaches Bedrock as if the client had sent it all (stream: %p)",
    async (stream) => {
      const id = await newConversation(stack, words(1));
      const common = { model, stream, tools: [weather], reasoning: { effort: "low" }, store: false };
      stack.sim.script({ answer: [{ tool: "weather", id: "c1", input: { city: "Oslo" } }] });
      const call = await respond(stack, { ...common, conversation: { id } });
      expect(call.conversation).toEqual({ id });
      const result = { type: "function_call_output", call_id: "c1", output: "rain" };
      const { output } = await respond(stack, { ...common, conversation: id, input: [result] });
      await respond(stack, { ...common, input: [user(words(1)), user("Hi"), ...call.output, result] });
      expect(stack.sim.last.raw).toBe(stack.sim.requests.at(-2).raw);
      expect(await itemsOf(stack, id)).toMatchObject([{}, { role: "user" }, ...call.output, result, ...output]);
    },
  );
});

test("a response of a conversation can be continued by its id, from where the conversation then stood", async () => {
  const conversation = await newConversation(stack, "zero");
  stack.sim.respond(() => saying("ok"));
  const { id } = await respond(stack, { conversation, input: "one" });
  await respond(stack, { conversation, input: "two" });
  await respond(stack, { previous_response_id: id, input: "aside" });
  expect(said(stack)).toEqual(["zero", "one", "ok", "aside"]);
  expect(await textsOf(stack, conversation)).toEqual(["zero", "one", "ok", "two", "ok"]);
});

test("a reference is kept as its item, and once", async () => {
  stack.sim.script(saying("kept"), saying("ok"));
  const { id, output } = await respond(stack);
  const reference = { type: "item_reference", id: output[0].id };
  const { id: conversation } = await stack.openai.conversations.create({ items: [user("Hi"), reference] });
  await stack.openai.responses.delete(id);
  await respond(stack, { conversation, input: [reference, user("So?")] });
  expect(await textsOf(stack, conversation)).toEqual(["Hi", "kept", "So?", "ok"]);
});

test("a turn over a WebSocket is added too", async () => {
  const conversation = await newConversation(stack);
  using client = await openSocket(stack);
  stack.sim.script(saying("ok"));
  await client.ask({ conversation });
  expect(await textsOf(stack, conversation)).toEqual(["Hi", "ok"]);
});

test("a turn that fails or is left adds nothing", async () => {
  const conversation = await newConversation(stack, "zero");
  stack.sim.script({ error: { type: "ValidationException" } }, hanging);
  expect((await post(stack, { conversation })).status).toBe(400);
  const leave = new AbortController();
  await post(stack, { conversation, stream: true }, { signal: leave.signal });
  leave.abort();
  await eventually(() => stack.sim.last.aborted);
  expect(await textsOf(stack, conversation)).toEqual(["zero"]);
});

test("a turn does not bring back a conversation that was deleted meanwhile", async () => {
  const conversation = await newConversation(stack);
  stack.sim.script(saying("ok", { delayMs: 150 }));
  const answering = respond(stack, { conversation });
  await eventually(() => stack.sim.requests[0]);
  await stack.openai.conversations.delete(conversation);
  expect((await answering).status).toBe("completed");
  expect((await stack.request(`/v1/conversations/${conversation}`)).status).toBe(404);
});

test.each([
  ["/v1/conversations", { items: [user("Hi"), { role: "chef", content: "Hi" }] }, "items[1].role"],
  ["/v1/conversations", { items: [{ type: "item_reference", id: "msg_1" }] }, "items[0].id"],
  ["/v1/conversations", { metadata: { ["k".repeat(65)]: "v" } }, `metadata.${"k".repeat(65)}`],
  ["/v1/conversations/ID", {}, "metadata"],
  ["/v1/conversations/ID/items", {}, "items"],
  ["/v1/conversations/ID/items?limit=101", undefined, "limit"],
  ["/v1/conversations/ID/items?order=up", undefined, "order"],
  ["/v1/conversations/ID/items?after=msg_1", undefined, "after"],
  ["/v1/responses", { input: "Hi", conversation: "conv_1", previous_response_id: "resp_1" }, "conversation"],
  ["/v1/chat/completions", { input: "Hi", conversation: "conv_1" }, "conversation"],
])("%s with %j is a 400", async (path, body, param) => {
  const url = path.replace("ID", await newConversation(stack));
  expect(await refusal(await (body ? stack.post(url, body) : stack.request(url)))).toMatchObject({
    status: 400,
    param,
  });
});

test("a full conversation is refused before Bedrock is called, until an item is deleted", async () => {
  const conversation = await newConversation(stack, words(700));
  const { items } = stack.openai.conversations;
  const full = { status: 400, code: "context_length_exceeded" };
  expect(await refusal(await post(stack, { conversation, input: words(400) }))).toMatchObject(full);
  const outcomes = await times(4, () =>
    stack.post(`/v1/conversations/${conversation}/items`, { items: [user(words(200))] }),
  );
  expect([outcomes.map(({ status }) => status).sort(), stack.sim.requests]).toEqual([[200, 400, 400, 400], []]);
  await items.delete((await itemsOf(stack, conversation))[0].id, { conversation_id: conversation });
  await respond(stack, { conversation, input: words(400) });
});

test("it belongs to its key", async () => {
  await using team = await startTeam();
  const [owner, other] = [sdkOf(team, await team.createKey()), sdkOf(team, await team.createKey({ name: "other" }))];
  const id = await newConversation({ openai: owner }, "mine");
  const uses = [
    other.conversations.items.list(id),
    other.conversations.items.create(id, { items: [user("yours")] }),
    other.conversations.delete(id),
    other.responses.create({ model: SONNET, input: "Hi", conversation: id }),
  ];
  for (const { status } of await Promise.all(uses.map(failure))) expect(status).toBe(404);
  expect(await textsOf({ openai: owner }, id)).toEqual(["mine"]);
});

test("with storing off, it is refused", async () => {
  await using own = await startStack({ env: { ENABLE_RESPONSE_STORE: "false" } });
  expect(await failure(own.openai.conversations.create())).toMatchObject({ status: 400, code: "unsupported" });
});

test("a turn that cannot be added fails, rather than go missing", async () => {
  await using own = await startStack({ env: { RESPONSE_STORE_MB: "0.05" } });
  const conversation = await newConversation(own, "zero");
  expect((await post(own, { conversation, input: words(100) })).status).toBe(503);
  expect(await textsOf(own, conversation)).toEqual(["zero"]);
});

describeEachStore("conversations", (emptyStore) => {
  test("turns that run at once on two replicas are each added whole", async () => {
    const env = await emptyStore();
    await using here = await startStack({ env });
    await using there = await startStack({ env });
    for (const { sim } of [here, there])
      sim.respond(({ raw }) =>
        saying(
          raw
            .match(/question \d+/g)
            .at(-1)
            .replace("question", "answer"),
        ),
      );
    const conversation = await newConversation(here);
    await times(24, (at) =>
      respond(at % 2 ? here : there, { conversation, input: `question ${at}`, stream: at % 3 === 0 }),
    );
    const turns = (await textsOf(there, conversation)).join().match(/question (\d+),answer \1\b/g);
    expect(new Set(turns).size).toBe(24);
    expect(allFiles(env.DATA_DIR)).not.toMatch(new RegExp(`question|${conversation}`));
  });

  test("one lasts, with all its items, for as long as it is used", async () => {
    using time = new MovableClock();
    await using own = await startStack({ env: { ...(await emptyStore()), RESPONSE_STORE_TTL_SECS: "100" } });
    const { conversations } = own.openai;
    const id = await newConversation(own, "zero");
    const uses = [
      () => conversations.items.create(id, { items: [user("one")] }),
      () => conversations.update(id, { metadata: {} }),
      () => respond(own, { conversation: id }),
    ];
    for (const [at, use] of uses.entries()) {
      time.setWallError((at + 1) * 70_000);
      await use();
      expect((await textsOf(own, id))[0]).toBe("zero");
    }
    time.setWallError(320_000);
    expect((await failure(conversations.retrieve(id))).status).toBe(404);
  });
});
