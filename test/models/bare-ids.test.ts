import { describe, expect, test } from "bun:test";
import { startStack } from "../support/harness.ts";
import { startTeam, times } from "../teams/team.ts";

const EMBEDDER = "amazon.titan-embed-text-v2:0";
const WRITER = "mistral.mistral-large-2407-v1:0";
const SPREAD = { AWS_REGION: "eu-central-1", AWS_REGIONS: "eu-west-1,us-east-1,us-east-2" };
const EUROPE = ["eu-central-1", "eu-west-1"];
const alias = (fields) => `extends = "builtin"\n[[alias]]\nfrom = "mine"\nto = "${EMBEDDER}"\n${fields}`;

const embed = (stack, at, model = EMBEDDER) => stack.post("/v1/embeddings", { model, input: `text ${at}` });
const chat = (stack, at, model = WRITER) => stack.chat({ model, messages: [{ role: "user", content: `Hi ${at}` }] });
const calledIn = ({ sim }) => [...new Set(sim.requests.map(({ region }) => region))].sort();

async function regionsOf(stack, ask, model = undefined) {
  const statuses = await times(40, async (at) => (await ask(stack, at, model)).status);
  expect(new Set(statuses)).toEqual(new Set([200]));
  return calledIn(stack);
}

describe.each([
  ["an embedding model", embed, EMBEDDER],
  ["a text model", chat, WRITER],
])("the bare id of %s", (_, ask, model) => {
  test("is spread over the home geography alone", async () => {
    await using stack = await startStack({ env: SPREAD });
    expect(await regionsOf(stack, ask, model)).toEqual(EUROPE);
  });

  test("does not fail over to another geography", async () => {
    await using stack = await startStack({ env: SPREAD });
    stack.sim.respond(({ region }) => (EUROPE.includes(region) ? { error: { type: "AccessDeniedException" } } : {}));
    expect([(await ask(stack, 0, model)).status, calledIn(stack)]).toEqual([403, EUROPE]);
  });
});

test("a home region that is in no geography keeps a bare id to itself", async () => {
  await using stack = await startStack({ env: { AWS_REGION: "sa-east-1", AWS_REGIONS: "us-east-1" } });
  expect(await regionsOf(stack, embed)).toEqual(["sa-east-1"]);
});

test("with no account in the home geography, the error says how to name a region", async () => {
  const files = { "capacity.toml": '[[account]]\nname = "own"\nregions = ["us-east-1"]' };
  await using stack = await startStack({ env: SPREAD, files });
  const response = await embed(stack, 0);
  expect([response.status, calledIn(stack)]).toEqual([400, []]);
  expect((await response.json()).error.message).toMatch(/geography of eu-central-1.*alias/);
});

test.each([
  ["an alias's regions", { "models.toml": alias('regions = ["us-east-1"]') }, "mine", ["us-east-1"]],
  ["a region in the name", {}, `bedrock/us-east-2/${EMBEDDER}`, ["us-east-2"]],
  ["a route", { "regions.toml": `[[route]]\nmodel_id = "${EMBEDDER}"\nregion = "us-east-1"` }, EMBEDDER, ["us-east-1"]],
])("%s can send it elsewhere", async (_, files, model, regions) => {
  await using stack = await startStack({ env: SPREAD, files });
  expect(await regionsOf(stack, embed, model)).toEqual(regions);
});

test.each([
  ["", EUROPE],
  ['regions = ["us-east-1"]', ["us-east-1"]],
])("an alias that names only an account leaves home only if that account must (%p)", async (regions, called) => {
  const files = {
    "models.toml": alias('accounts = ["own"]'),
    "capacity.toml": `[[account]]\nname = "own"\n${regions}`,
  };
  await using stack = await startStack({ env: SPREAD, files });
  expect(await regionsOf(stack, embed, "mine")).toEqual(called);
});

test("a model that mantle serves only in another geography goes to the region that is listed for it", async () => {
  await using stack = await startStack({ env: { ...SPREAD, AWS_REGIONS: "us-east-2" } });
  expect(await regionsOf(stack, chat, "gpt-5.4")).toEqual(["us-east-2"]);
});

test("a key's own geography takes the place of the home region's", async () => {
  await using team = await startTeam(SPREAD);
  const { key } = await team.createKey({ geography: "us" });
  const asKey = { ...team, post: (path, body) => team.send(key, "POST", path, body) };
  expect(await regionsOf(asKey, embed)).toEqual(["us-east-1", "us-east-2"]);
});

test("a model that mantle also serves in the home geography stays there", async () => {
  await using stack = await startStack({ env: SPREAD });
  expect(await regionsOf(stack, chat, "openai.gpt-oss-120b")).toEqual(["eu-west-1"]);
});

test("inference_geo counts the region elsewhere in which mantle would serve a model", async () => {
  await using stack = await startStack({ env: SPREAD });
  const body = { model: "gpt-5.4", max_tokens: 50, messages: [{ role: "user", content: "Hi" }], inference_geo: "eu" };
  expect([(await stack.post("/v1/messages", body)).status, calledIn(stack)]).toEqual([400, []]);
});
