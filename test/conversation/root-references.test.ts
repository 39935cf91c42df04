import { expect, test } from "bun:test";
import { useStack } from "../support/harness.ts";

const stack = useStack();
const page = { type: "object", properties: { cursor: { type: "string" } }, required: ["cursor"] };
const own = { properties: { size: { type: "integer" } }, required: ["size"] };

async function sentFor(parameters) {
  const { status } = await stack.chat({ tools: [{ type: "function", function: { name: "list", parameters } }] });
  expect(status).toBe(200);
  const { properties, required } = stack.sim.last.body.toolConfig.tools[0].toolSpec.inputSchema.json;
  return [Object.keys(properties).sort(), required?.sort()];
}

const BOTH = Array(2).fill(["cursor", "size"]);

test.each([
  ["a plain name", "#/$defs/Page", { $defs: { Page: page } }],
  ["a percent-encoded name", "#/$defs/Page%3CUser%3E", { $defs: { "Page<User>": page } }],
  ["a name with a slash", "#/definitions/v1~1Page", { definitions: { "v1/Page": page } }],
  ["OpenAPI's components", "#/components/schemas/Page", { components: { schemas: { Page: page } } }],
])("a tool keeps the parameters that its root refers to by %s", async (_, $ref, tables) => {
  expect(await sentFor({ ...tables, allOf: [{ $ref }, own] })).toEqual(BOTH);
  expect(await sentFor({ ...tables, $ref, ...own })).toEqual(BOTH);
});

test("branches that lie inside one another do not multiply a schema", async () => {
  const levels = 20;
  let nested = { type: "string", description: "innermost" };
  for (let level = levels; level > 0; level--) nested = { type: "object", properties: { [`p${level}`]: nested } };
  const anyOf = [{ $ref: "#/$defs/Outer" }];
  for (let level = 1; level < levels; level++) anyOf.push({ $ref: `${anyOf.at(-1).$ref}/properties/p${level}` });
  await sentFor({ $defs: { Outer: nested }, anyOf });
  expect(stack.sim.last.raw.match(/innermost/g)).toHaveLength(2);
});
