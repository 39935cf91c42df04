import { describe, expect, test } from "bun:test";
import { CORE, INPAINT, picture } from "../api/images/support.ts";
import { dataUri } from "../support/files.ts";
import { startStack } from "../support/harness.ts";
import { startTeam } from "../teams/team.ts";

const prompt = "A harbour";
const holed = [{ image_url: dataUri(picture(64, 64, () => 0)) }];
const opaque = [{ image_url: dataUri(picture(64, 64)) }];
const texts = (length) => Array.from({ length }, (_, at) => `text ${at}`);

test.each([
  ["/v1/images/generations", 0.1, { prompt, n: 4 }, { prompt, n: 3 }],
  ["/v1/moderations", 0.0002, { input: texts(4) }, { input: texts(3) }],
  ["/v1/rerank", 0.03, { query: "a", documents: texts(3000) }, { query: "a", documents: texts(2000) }],
])("%s passes a budget by at most one of its calls", async (path, budget_usd, tooMany, most) => {
  await using team = await startTeam();
  const { key } = await team.createKey({ budget_usd });
  const refused = await team.send(key, "POST", path, tooMany);
  expect([refused.status, await refused.text(), team.sim.requests]).toEqual([
    429,
    expect.stringContaining("more calls at once"),
    [],
  ]);
  expect((await team.send(key, "POST", path, most)).status).toBe(200);
});

describe("a gateway at home in Europe that also lists a region of the US", () => {
  const env = { AWS_REGION: "eu-west-3", AWS_REGIONS: "us-west-2,eu-central-1,eu-north-1" };
  const IMAGES = [
    ["/v1/images/generations", { prompt }],
    ["/v1/images/edits", { prompt, images: holed }],
    ["/v1/images/edits", { prompt, images: opaque }],
    [`/bedrock/model/${CORE}/invoke`, { prompt }],
  ];
  const regions = ({ sim }) => [...new Set(sim.requests.map(({ region }) => region))];

  test.each([
    ["/v1/rerank", { query: "a", documents: ["b"] }, "eu-central-1"],
    ["/bedrock/model/amazon.rerank-v1:0/invoke", { query: "a", documents: ["b"] }, "eu-central-1"],
    ["/v1/moderations", { input: "a" }, "eu-north-1"],
  ])("keeps %s at home", async (path, body, region) => {
    await using stack = await startStack({ env });
    await Promise.all(texts(6).map(async () => (await stack.post(path, body)).text()));
    expect(regions(stack)).toEqual([region]);
  });

  test("sends no image's prompt abroad unasked, and lists no model that would need it", async () => {
    await using stack = await startStack({ env });
    for (const [path, body] of IMAGES) {
      const response = await stack.post(path, body);
      expect([response.status, await response.text()]).toEqual([400, expect.stringContaining("leaves_home")]);
    }
    expect(regions(stack)).toEqual([]);
    expect((await stack.openai.models.list()).data.filter(({ id }) => id.startsWith("stability"))).toEqual([]);
    expect((await stack.post("/v1/images/edits", { model: INPAINT, prompt, images: holed })).status).toBe(200);
  });

  test.each([
    ['accounts = ["own"]', 400, []],
    ['regions = ["us-west-2"]', 200, ["us-west-2"]],
  ])("lets an alias leave only by naming regions: %s", async (limit, status, called) => {
    const alias = `[[alias]]\nfrom = "draw"\nto = "stability.stable-image-core-v1:1"\n${limit}`;
    const files = { "models.toml": alias, "capacity.toml": '[[account]]\nname = "own"' };
    await using stack = await startStack({ env, files });
    const response = await stack.post("/v1/images/generations", { model: "draw", prompt });
    expect([response.status, regions(stack)]).toEqual([status, called]);
  });

  test("sends it there once the operator says so", async () => {
    await using stack = await startStack({ env, files: { "tasks.toml": "[image]\nleaves_home = true" } });
    for (const [path, body] of IMAGES) expect((await stack.post(path, body)).status).toBe(200);
    expect(regions(stack)).toEqual(["us-west-2"]);
  });
});
