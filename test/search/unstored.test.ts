import { expect, test } from "bun:test";
import { startStack } from "../support/harness.ts";
import { ANSWER, ON, promptOf, RESPONSES, rounds, search, user } from "./asking.ts";

test.each([
  ["true", true],
  ["false", false],
])("a replay with store: false has its results only from the store (ENABLE_RESPONSE_STORE=%s)", async (on, isWhole) => {
  await using stack = await startStack({ env: { ...ON, ENABLE_RESPONSE_STORE: on } });
  rounds(stack, [search("tides")], ANSWER, "At six.");
  const turns = [user("When is high tide?")];
  const { echo } = await RESPONSES.ask(stack, { turns, store: false });
  await RESPONSES.ask(stack, { turns: [...turns, ...echo, user("And low tide?")], store: false });
  const [, second, third] = stack.sim.requests;
  expect([third.raw.includes("simulated page 1"), promptOf(third).startsWith(promptOf(second))]).toEqual([
    isWhole,
    isWhole,
  ]);
});
