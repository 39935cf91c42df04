import { expect, test } from "bun:test";
import { useStack } from "../support/harness.ts";

const stack = useStack();
/** Every cut at an even place falls inside a character. */
const TEXT = `a${"🐋".repeat(30_000)}`;

test.each([
  ["moderations", { input: TEXT }],
  ["rerank", { query: "whales", documents: [TEXT] }],
  ["embeddings", { input: TEXT }],
])("%s cuts a long text between characters", async (api, body) => {
  expect((await stack.post(`/v1/${api}`, body)).status).toBe(200);
  const sent = stack.sim.requests.map(({ raw }) => raw);
  expect(sent.length).toBeGreaterThan(0);
  expect(sent.map((raw) => [raw.includes("🐋"), raw.includes(TEXT), raw.includes("\ufffd")])).toEqual(
    sent.map(() => [true, false, false]),
  );
});
