import type { Config } from "../config/config.ts";
import type { Model } from "../models/model.ts";

/** The betas that the gateway turns on by itself. */
export function automaticBetas({ capabilities, params }: Model, streamsTools: boolean, { files }: Config): string[] {
  const betas = capabilities.has("context_1m_beta") ? [...(params.beta_headers ?? [])] : [];
  const toolStreaming = files.models.tool_streaming_beta_header;
  // Without this, a large tool argument is withheld until it is whole, which can take minutes.
  if (streamsTools && toolStreaming && capabilities.has("fine_grained_tool_streaming")) betas.push(toolStreaming);
  return betas;
}
