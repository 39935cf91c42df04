import { afterAll, describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { signReasoning, startSimulator } from "../../src/simulator/index.ts";
import { post } from "./client.ts";

const directory = process.env.RECORDINGS_DIR;
const files = directory ? [...new Bun.Glob("*/*.json").scanSync(directory)].sort() : [];
const recordings = files
  .map((file) => ({ file, ...JSON.parse(readFileSync(`${directory}/${file}`, "utf8")) }))
  .filter(({ request }) => request);

const sim = startSimulator({
  applicationProfiles: [
    { id: "mi1dadi0g15f", model: "amazon.nova-micro-v1:0" },
    { id: "otnfa2ysixqd", model: "amazon.titan-embed-text-v2:0" },
  ],
});
afterAll(() => sim.stop());

function isSimulated({ operation, modelId, request }) {
  return !operation.startsWith("invoke") || request.anthropic_version || /embed|inference-profile/.test(modelId);
}

function pathOf({ file, operation, modelId }) {
  if (operation !== "mantle") return `/model/${encodeURIComponent(modelId)}/${operation}`;
  if (file.includes("chat-completions")) return "/v1/chat/completions";
  return file.includes("openai-responses") ? "/openai/v1/responses" : "/v1/responses";
}

// Only AWS can verify its own signatures and ciphertexts, so those are swapped for the simulator's.
function resigned(request) {
  return JSON.parse(JSON.stringify(request), (_, value) => {
    if (value?.signature) return { ...value, signature: signReasoning(value.text ?? value.thinking) };
    return value?.encrypted_content ? { ...value, encrypted_content: undefined } : value;
  });
}

describe.skipIf(!directory)("recorded traffic", () => {
  for (const recording of recordings.filter((one) => one.status === 200 && isSimulated(one))) {
    test(`accepts ${recording.file}, as Bedrock did`, async () => {
      const response = await post(sim, pathOf(recording), resigned(recording.request));
      expect(sim.last.refusal).toBeUndefined();
      expect(response.status).toBe(200);
    });
  }

  const modelled = /identifier is invalid|s3Uri|on-demand|counting tokens|web_search/;
  for (const recording of recordings.filter(({ body }) => modelled.test(body?.message))) {
    test(`refuses ${recording.file} in Bedrock's words`, async () => {
      const response = await post(sim, pathOf(recording), recording.request);
      expect([response.status, await response.json()]).toEqual([recording.status, recording.body]);
    });
  }
});
