import { expect, test } from "bun:test";
import { useStack } from "../support/harness.ts";

const stack = useStack({ env: { GUARDRAIL_ID: "g1", GUARDRAIL_VERSION: "1" } });

test.each(["Amazon-Bedrock-GuardrailConfig", " amazon-bedrock-guardrailConfig"])(
  "%p among a client's model fields is dropped, as on Bedrock's own API",
  async (key) => {
    const { status } = await stack.chat({ additionalModelRequestFields: { [key]: { tagSuffix: "mine" } } });
    expect([status, stack.sim.requests.filter(({ raw }) => raw.includes("tagSuffix"))]).toEqual([200, []]);
  },
);
