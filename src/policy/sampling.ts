import type { Conversation } from "../conversation/conversation.ts";
import type { Model } from "../models/model.ts";

export type Sampling = Pick<Conversation, "temperature" | "topP" | "topK">;

/** The sampling fields that the model accepts. None is ever added. */
export function fitSampling(
  asked: Sampling,
  { capabilities }: Model,
  thinkingExcludes: boolean,
  notes: Set<string>,
): Sampling {
  let { temperature, topP, topK } = asked;
  if (thinkingExcludes || capabilities.has("drop_sampling_params")) temperature = topP = topK = undefined;
  if (capabilities.has("drop_temperature")) temperature = undefined;
  if (capabilities.has("drop_top_p")) topP = undefined;
  if (temperature !== undefined && capabilities.has("temperature_topp_conflict")) topP = undefined;
  // OpenAI's range ends at 2, Bedrock's at 1.
  if (temperature !== undefined) temperature = Math.min(temperature, 1);
  if (temperature !== asked.temperature || topP !== asked.topP || topK !== asked.topK) {
    notes.add("fitted the sampling fields to the model");
  }
  return { temperature, topP, topK };
}
