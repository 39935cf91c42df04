import { expect, test } from "bun:test";
import { blankPng, dataUri } from "../support/files.ts";
import { NOVA, SONNET, startStack } from "../support/harness.ts";

const GUARDRAIL = 'guardrail = { id = "g1", version = "1" }';
const DOWN = { type: "ServiceUnavailableException" };
const TOO_LONG = { type: "ValidationException", message: "Input is too long for requested model." };

test.each([
  ["fallbacks", GUARDRAIL, "png", DOWN],
  ["overflow_fallbacks", GUARDRAIL, "png", TOO_LONG],
  ["fallbacks", "", "webp", DOWN],
])("one of %s with %p gets a scaled image as %s", async (list, guardrail, format, error) => {
  const aliases = `[[alias]]\nfrom = "main"\nto = "${SONNET}"\n${list} = ["eu.amazon.nova-pro-v1:0", "spare"]
[[alias]]\nfrom = "spare"\nto = "${NOVA}"\n${guardrail}`;
  await using stack = await startStack({ files: { "models.toml": aliases } });
  stack.sim.respond(({ modelId }) => (modelId === SONNET ? { error } : undefined));
  const content = [{ type: "image_url", image_url: { url: dataUri(blankPng(9000, 12)) } }];
  const { status } = await stack.chat({ model: "main", messages: [{ role: "user", content }] });
  const { modelId, body } = stack.sim.last;
  expect([status, modelId, body.messages[0].content[0].image.format]).toEqual([200, NOVA, format]);
});
