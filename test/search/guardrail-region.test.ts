import { expect, test } from "bun:test";
import { NOVA, startStack } from "../support/harness.ts";
import { CHAT, ON, rounds, search } from "./asking.ts";

const arnIn = (region) => `arn:aws:bedrock:${region}:123456789012:guardrail/g7`;
const operators = (GUARDRAIL_ID) => ({ GUARDRAIL_ID, GUARDRAIL_VERSION: "3" });
const clients = { guardrailConfig: { guardrailIdentifier: arnIn("us-east-1"), guardrailVersion: "3" } };

const pinned = { model: `us-east-2/${NOVA}` };

test.each([
  ["the operator's ARN", "us-east-1", operators(arnIn("us-east-1")), {}],
  ["an ARN outside the model's geography", "us-west-2", operators(arnIn("eu-west-1")), {}],
  ["a client's ARN", "us-west-2", {}, clients],
  ["an id, and a model away from home", "us-east-2", operators("g7"), pinned],
  ["an ARN, and a model that is kept to its region", "us-east-2", operators(arnIn("us-east-1")), pinned],
])("with %s, a search is judged in %s", async (_, region, env, fields) => {
  await using stack = await startStack({
    env: { ...ON, ...env, AWS_REGIONS: pinned === fields ? "us-east-2" : undefined },
  });
  rounds(stack, [search("ferries")]);
  await CHAT.ask(stack, { model: NOVA, ...fields });
  expect(new Set(stack.sim.web.judged.map((call) => call.region))).toEqual(new Set([region]));
});
