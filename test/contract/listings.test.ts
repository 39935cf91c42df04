import { describe, expect, test } from "bun:test";
import { useStack } from "../support/harness.ts";

const stack = useStack();

describe.each([
  ["/v1/models", "limit"],
  ["/v1/files", "limit"],
  ["/v1/messages/batches", "limit"],
  ["/v1/conversations/{id}/items", "limit"],
  ["/bedrock/inference-profiles", "maxResults"],
])("the size of a page of %s", (path, name) => {
  async function ask(size) {
    const { id } = await stack.openai.conversations.create({});
    const headers = { "anthropic-version": "2023-06-01" };
    return stack.request(`${path.replace("{id}", id)}?${name}=${size}`, { headers });
  }

  test.each(["0", "-3", "2.5", "ten"])("is not %p", async (size) => {
    const response = await ask(size);
    expect([response.status, await response.text()]).toEqual([
      400,
      expect.stringContaining(`${name}: must be a whole number from 1`),
    ]);
  });

  test.each(["", "7"])("may be %p", async (size) => expect((await ask(size)).status).toBe(200));
});
