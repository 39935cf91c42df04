import { embeddingOf } from "../../src/simulator/index.ts";
import type { Job } from "./job.ts";

const MODEL = "cohere.embed-multilingual-v3";
const DIMENSIONS = 1024;

/** OpenAI's SDKs ask for base64 unless told otherwise. */
export function embeddingsJob(inputs: string[], format: "base64" | "float" = "base64"): Job {
  const encode = (vector: number[]): unknown =>
    format === "float" ? vector : Buffer.from(Float32Array.from(vector).buffer).toString("base64");
  const expected = new Map([...new Set(inputs)].map((text) => [text, encode(embeddingOf(text, DIMENSIONS))]));
  return {
    path: "/v1/embeddings",
    body: Buffer.from(JSON.stringify({ model: MODEL, input: inputs, encoding_format: format })),
    script: {},
    operation: /^invoke$/,
    clients: 2,
    unit: "request",
    unitsPerRequest: 1,
    isRight(reply: string): boolean {
      const { data = [] } = JSON.parse(reply) as { data?: { index: number; embedding: unknown }[] };
      const wanted = inputs.map((text, index) => [index, expected.get(text)]);
      return Bun.deepEquals(
        data.map(({ index, embedding }) => [index, embedding]),
        wanted,
      );
    },
  };
}
