import type { Model } from "../models/model.ts";

/** The `maxTokens` to send: the client's or the model's default, within what the model accepts. */
export function outputLimit(requested: number | undefined, { params }: Model): number | undefined {
  const limit = requested ?? params.default_max_tokens;
  return (
    limit &&
    Math.min(Math.max(limit, params.min_output_tokens ?? 1), params.max_output_tokens ?? Number.POSITIVE_INFINITY)
  );
}
