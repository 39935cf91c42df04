import { outputLimit } from "../../../conversation/policy/reasoning.ts";
import { onlyMantleServes } from "../../../models/backends.ts";
import { type Check, failed, ok } from "../check.ts";

const messages = [{ role: "user", content: [{ text: "Say OK." }] }];

export const BEDROCK_CHECKS: Check[] = [
  {
    name: "Bedrock's own API",
    appliesTo: ({ model }) => !onlyMantleServes(model),
    async run(probe) {
      const body = { messages, inferenceConfig: { maxTokens: outputLimit(16, probe.model) } };
      const { text, received, usage } = await probe.post("/bedrock/model/{model}/converse-stream", body);
      if (text !== received) return failed("the frames did not pass through unchanged");
      return usage && !usage.estimated ? ok() : failed("no counts were found in the frames");
    },
  },
];
