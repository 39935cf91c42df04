import { BedrockRuntimeClient } from "@aws-sdk/client-bedrock-runtime";
import { FetchHttpHandler } from "@smithy/fetch-http-handler";
import { DEFAULT_CREDENTIALS } from "../../src/simulator/index.ts";

export const SONNET = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
export const BEARER = { authorization: `Bearer ${DEFAULT_CREDENTIALS.bearerToken}` };

const turn =
  (role) =>
  (...blocks) => ({ role, content: blocks.map((b) => (typeof b === "string" ? { text: b } : b)) });
export const user = turn("user");
export const assistant = turn("assistant");

/** The SDK's default handler speaks only HTTP/2. */
export function sdkClient(sim, overrides = {}) {
  const { accessKeyId, secretAccessKey } = DEFAULT_CREDENTIALS;
  return new BedrockRuntimeClient({
    endpoint: sim.url,
    region: "us-west-2",
    credentials: { accessKeyId, secretAccessKey },
    requestHandler: new FetchHttpHandler(),
    maxAttempts: 1,
    ...overrides,
  });
}

export function post(sim, path, body, init = {}) {
  return fetch(sim.url + path, { method: "POST", headers: BEARER, body: JSON.stringify(body), ...init });
}

export function call(sim, operation, modelId, body, init = {}) {
  return post(sim, `/model/${encodeURIComponent(modelId)}/${operation}`, body, init);
}
