import { describe, expect, test } from "bun:test";
import { overLeast } from "../../../bench/bill/least.ts";
import { replay } from "../../../bench/bill/replay.ts";
import { SHAPES } from "../../../bench/bill/shapes.ts";
import { interleaved, oneOffs } from "../../../bench/bill/traffic.ts";
import { chat } from "../../../bench/clients/chat.ts";
import { markedMessages } from "../../../bench/clients/messages.ts";
import { Memory } from "../../../src/conversation/cache/memory.ts";
import { MovableClock } from "../../../src/simulator/index.ts";
import { assistant, sent, system, user, words } from "../../support/chat.ts";
import { SONNET, startStack } from "../../support/harness.ts";

const FIVE_MINUTES = { env: { PROMPT_CACHE_TTL: "5m" } };

/** Conversations of 30 turns, in which about every eighth comes after `pauseSecs`. */
const agents = (pauseSecs) =>
  interleaved(
    Array.from({ length: 12 }, (_, id) => {
      let seconds = 0;
      const requests = Array.from({ length: 30 }, (_, at) => {
        seconds += Bun.hash.crc32(`${id} ${at}`) % 8 === 0 ? pauseSecs : 15;
        return [seconds, "", 40_000 + at * 800, 100, at - 1, at && 39_200 + at * 800];
      });
      return { id: `agent ${id}`, system: 10_000, requests };
    }),
    600,
  );

describe.each([1, 3])("with %d replicas that share nothing", (replicas) => {
  test.each([
    ["retrieval-chat", 1.05],
    ["cleared-results", 1.15],
    ["clock-in-system", 1.05],
    ["one-document", 1.05],
    ["parallel-calls", 1.05],
  ])("%s pays at most %d times the least", async (shape, most) => {
    expect((await overLeast(SHAPES[shape], chat, replicas)).paid).toBeLessThan(most);
  });

  test("people pay less than with five minutes, and bots no more", async () => {
    const ratio = async (traffic) =>
      (await replay(traffic, markedMessages, { replicas })).paid / (await replay(traffic, chat, FIVE_MINUTES)).paid;
    expect(await ratio(agents(900))).toBeLessThan(0.75);
    expect(await ratio(agents(290))).toBeLessThan(1.01);
  });

  test("prompts that never repeat pay next to nothing more, with markers too", async () => {
    const { paid, sent } = await replay(oneOffs(200), markedMessages, { replicas });
    expect(paid / sent).toBeLessThan(1 + 0.012 * replicas);
  });
});

const document = (at, more = {}) => ({ type: "text", text: words(2000, `document ${at}`), ...more });
const writes = (stack) => stack.sim.last.usage.cacheWriteInputTokens ?? 0;

test("a marker with a lifetime is obeyed whatever was learned, and so is any marker with automatic caching off", async () => {
  const marked = async (stack, at, ttl) => {
    await sent(stack, { messages: [user([document(at, { cache_control: { type: "ephemeral", ttl } })])] });
    return stack.sim.last.usage.cacheDetails?.[0].ttl;
  };
  await using stack = await startStack();
  await using off = await startStack({ env: { ENABLE_PROMPT_CACHING: "false" } });
  for (let at = 0; at < 10; at++) await Promise.all([marked(stack, at), marked(off, at)]);
  const lifetimes = [marked.bind(0, stack, 10), marked.bind(0, stack, 11, "5m"), marked.bind(0, stack, 12, "1h")];
  const seen = [];
  for (const ask of [...lifetimes, marked.bind(0, off, 10)]) seen.push(await ask());
  expect(seen).toEqual([undefined, "5m", "1h", "5m"]);
});

test("a shared system prompt is cached for an hour where the questions under it are not cached at all", async () => {
  using time = new MovableClock();
  await using stack = await startStack();
  for (let at = 0; at < 14; at++) {
    await sent(stack, { messages: [system(words(1500)), user([document(at)])] });
    await time.advance(20 * 60_000);
  }
  expect([stack.sim.last.usage.cacheReadInputTokens > 1400, writes(stack)]).toEqual([true, 0]);
});

test("the steady part of a system prompt is cached when its last block is a clock", async () => {
  await using stack = await startStack();
  const messages = [user(words(500))];
  for (let at = 0; at < 5; at++) {
    await sent(stack, { messages: [system(words(1500)), system(`It is 10:0${at}.`), ...messages] });
    messages.push(assistant(`Done ${at}.`), user(words(500, `${at}`)));
  }
  expect([stack.sim.last.usage.cacheReadInputTokens > 1400, writes(stack)]).toEqual([true, 0]);
});

test("the hour is weighed at the model's own prices", async () => {
  using time = new MovableClock();
  const prices = `[[price]]\nmodel = "${SONNET}"\ninput = 3\noutput = 15\ncache_read = 0.3\ncache_write = 3.75\ncache_write_1h = 3000`;
  await using stack = await startStack({ files: { "prices.toml": prices } });
  const messages = [user(words(3000))];
  for (let at = 0; at < 4; at++) {
    await sent(stack, { messages });
    messages.push(assistant("Done."), user(`Go on ${at}`));
    await time.advance(7 * 60_000);
  }
  expect(stack.sim.last.raw).not.toContain('"1h"');
});

test("one key's habits teach nothing about another's", async () => {
  const ADMIN_KEY = "admin-key-0123456789abcdef";
  await using stack = await startStack({ env: { ADMIN_KEY } });
  const made = await stack.post(
    "/admin/keys",
    { name: "other" },
    { headers: { authorization: `Bearer ${ADMIN_KEY}` } },
  );
  const headers = { authorization: `Bearer ${(await made.json()).key}` };
  for (let at = 0; at < 12; at++) await sent(stack, { messages: [user([document(at)])] });
  expect(writes(stack)).toBe(0);
  await (await stack.chat({ messages: [user([document(12)])] }, { headers })).bytes();
  expect(writes(stack)).toBeGreaterThan(0);
});

test("the memory is bounded, and a key that floods it loses only its own", () => {
  const memory = new Memory(100_000);
  const keep = (key, conversation) => memory.of(key).keepHome({ quotaId: key }, conversation);
  for (let at = 0; at < 20; at++) keep("quiet", at);
  for (let at = 0; at < 5000; at++) keep("flood", at);
  expect([memory.of("quiet").homes.size, memory.of("flood").homes.has(4999)]).toEqual([20, true]);
  expect(memory.of("flood").homes.size).toBeLessThan(400);
  for (let at = 0; at < 5000; at++) keep(`key ${at}`, at);
  expect(memory.bytes).toBeLessThanOrEqual(100_000);
});

test("a request that is sent again takes no more room, unless its conversation's home is known only by it", () => {
  const memory = new Memory();
  const keep = (conversation) =>
    memory.of("key").keepTurn({ print: { chain: new Int32Array(4) } }, [1, 2], conversation);
  keep(7);
  keep();
  const { bytes } = memory;
  for (let again = 0; again < 100; again++) keep();
  expect([memory.bytes, memory.of("key").homes.has(7)]).toEqual([bytes, true]);
});

test("a turn is still found by its prefix after another process has moved its conversation", () => {
  const memory = new Memory().of("key");
  const turn = { print: { chain: new Int32Array(4) } };
  memory.keepTurn(turn, [1], 7);
  memory.keepHome({ quotaId: "elsewhere" }, 7);
  expect(memory.turns.get(1)).toBe(turn);
});

test("a lifetime at the top of a Messages request is obeyed as a marker's is", async () => {
  await using stack = await startStack({ env: { PROMPT_CACHE_TTL: "1h" } });
  const seen = [];
  for (const [at, ttl] of [undefined, "5m", "1h"].entries()) {
    const request = { model: SONNET, max_tokens: 9, messages: [user([document(at)])] };
    await (await stack.post("/v1/messages", { ...request, cache_control: { type: "ephemeral", ttl } })).text();
    seen.push(stack.sim.last.raw.includes('"1h"'));
  }
  expect(seen).toEqual([true, false, true]);
});
