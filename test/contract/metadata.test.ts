import { describe, expect, test } from "bun:test";
import { upload } from "../api/files/support.ts";
import { NOVA, useStack } from "../support/harness.ts";

const stack = useStack();
const endpoint = "/v1/responses";
const request = { model: NOVA, input: "Hi" };

async function batch() {
  const file = await upload(stack, JSON.stringify({ custom_id: "a", method: "POST", url: endpoint, body: request }));
  return { input_file_id: file.id, endpoint };
}

describe.each([
  ["/v1/responses", () => request],
  ["/v1/conversations", () => ({})],
  ["/v1/batches", batch],
])("the metadata of %s", (path, bodyOf) => {
  const post = async (metadata) => (await stack.post(path, { ...(await bodyOf()), metadata })).json();

  test("comes back whole", async () => {
    const metadata = { ["k".repeat(64)]: "v".repeat(512), "": "nameless", "two\nlines": "" };
    expect((await post(metadata)).metadata).toEqual(metadata);
  });

  test.each([
    ["a long key", { ["k".repeat(65)]: "v" }, "keys of at most 64 characters"],
    ["17 pairs", Object.fromEntries(Array.from({ length: 17 }, (_, at) => [`k${at}`, "v"])), "at most 16 strings"],
    ["a long value, whatever its key", { "two\nlines": "v".repeat(513) }, "512"],
  ])("may not have %s", async (_, metadata, words) => {
    expect((await post(metadata)).error).toMatchObject({
      param: expect.stringMatching(/^metadata/),
      message: expect.stringContaining(words),
    });
  });
});
