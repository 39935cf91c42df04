import { expect, test } from "bun:test";
import { BEDROCK_CHECKS } from "../../src/cli/verify/checks/bedrock.ts";
import { loadConfig } from "../../src/config/config.ts";
import { traitsOf } from "../../src/models/model.ts";
import { configDir, eventually, startStack } from "../support/harness.ts";

const ID = "acme.kestrel-v1:0";
const entry = (params) => ({
  "models.toml": `extends = "builtin"\n[[model]]\nmatch = "${ID}"\nparams = { ${params} }`,
});

test("a model that is said to use Converse gets the profile that the catalog demands, at once", async () => {
  const models = [{ id: ID, like: "amazon.nova-pro-v1:0", onDemand: false, profiles: ["us"] }];
  await using stack = await startStack({ files: entry('chat_backend = "converse"'), simulator: { models } });
  await eventually(async () => (await (await stack.request("/v1/models")).text()).includes(ID));
  expect((await stack.chat({ model: ID })).status).toBe(200);
  expect(stack.sim.requests.map(({ modelId }) => modelId)).toEqual([`us.${ID}`]);
});

test.each([
  ['chat_backend = "converse"', true],
  ['chat_backend = "converse", responses_backend = "mantle"', true],
  ['responses_backend = "mantle"', false],
])("with %s, verify tries Bedrock's own API if the gateway serves it: %p", async (params, isServed) => {
  const models = [{ id: ID, like: "amazon.nova-pro-v1:0", onDemand: true }];
  await using stack = await startStack({ files: entry(params), simulator: { models } });
  const messages = [{ role: "user", content: [{ text: "Hi" }] }];
  const { ok } = await stack.post(`/bedrock/model/${ID}/converse`, { messages });
  const { files } = loadConfig({ CONFIG_DIR: configDir(entry(params)) });
  expect([ok, BEDROCK_CHECKS[0].appliesTo({ model: traitsOf(files, ID, ID) })]).toEqual([isServed, isServed]);
});
