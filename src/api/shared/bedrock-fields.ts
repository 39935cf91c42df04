import { type Static, Type } from "@sinclair/typebox";
import { GUARDRAIL_STREAM_MODES, GUARDRAIL_TRACES, LATENCY_MODES } from "../../config/bedrock-choices.ts";
import { SERVICE_TIERS } from "../../config/service-tiers.ts";
import type { CacheMarker } from "../../conversation/conversation.ts";
import { type BedrockOptions, type Conversation, markerOf } from "../../conversation/conversation.ts";
import { isGuardrailSetting } from "../../conversation/policy/bedrock-options.ts";
import { AnyObject, maybe, oneOf } from "../../core/schema.ts";
import type { JsonObject } from "../../json/json.ts";
import { Flag, Text } from "./schema-parts.ts";

/** Read by the gateway wherever they stand: at the top of a request, or inside a literal `extra_body`. */
const GATEWAY_FIELDS = {
  prompt_caching: maybe(Type.Object({ system: Flag, messages: Flag, ttl: maybe(oneOf(["5m", "1h"])) })),
  guardrailConfig: maybe(
    Type.Object({
      guardrailIdentifier: Type.String({ pattern: "^[\\w.:/-]{1,2048}$" }),
      guardrailVersion: Type.String({ pattern: "^\\w{1,16}$" }),
      trace: maybe(oneOf(GUARDRAIL_TRACES)),
      streamProcessingMode: maybe(oneOf(GUARDRAIL_STREAM_MODES)),
    }),
  ),
  service_tier: maybe(Text),
  performanceConfig: maybe(Type.Object({ latency: oneOf(LATENCY_MODES) })),
  requestMetadata: maybe(Type.Record(Text, Text, { maxProperties: 256 })),
  additionalModelRequestFields: maybe(AnyObject),
};

/** The fields that every API takes beyond its own, to be spread into its schema. */
export const BEDROCK_FIELDS = { ...GATEWAY_FIELDS, extra_body: maybe(Type.Object(GATEWAY_FIELDS)) };

const BedrockFieldsSchema = Type.Object(BEDROCK_FIELDS);
export type BedrockFields = Static<typeof BedrockFieldsSchema>;

/** `topLevel` holds model fields that an API takes at the top of its request. They win over `extra_body`. */
export function decodeBedrockFields(
  body: BedrockFields,
  topLevel?: JsonObject,
): Pick<Conversation, "caching" | "options" | "modelFields"> {
  const nested = body.extra_body ?? undefined;
  const caching = body.prompt_caching ?? nested?.prompt_caching;
  const guardrail = body.guardrailConfig ?? nested?.guardrailConfig;
  const askedTier = body.service_tier ?? nested?.service_tier;
  // OpenAI's `auto` and `scale`, and Anthropic's `standard_only`, leave the choice to the operator.
  const tier = askedTier ? SERVICE_TIERS.find((known) => known === askedTier) : undefined;
  const performance = body.performanceConfig ?? nested?.performanceConfig;
  const options: BedrockOptions = {
    guardrailConfig: guardrail
      ? {
          guardrailIdentifier: guardrail.guardrailIdentifier,
          guardrailVersion: guardrail.guardrailVersion,
          trace: guardrail.trace ?? undefined,
          streamProcessingMode: guardrail.streamProcessingMode ?? undefined,
        }
      : undefined,
    serviceTier: tier && { type: tier },
    performanceConfig: performance ? { latency: performance.latency } : undefined,
    requestMetadata: body.requestMetadata ?? nested?.requestMetadata ?? undefined,
  };
  const explicit = body.additionalModelRequestFields ?? nested?.additionalModelRequestFields;
  return {
    caching: caching
      ? { system: caching.system ?? undefined, messages: caching.messages ?? undefined, ttl: caching.ttl ?? undefined }
      : undefined,
    options,
    modelFields: nested || explicit || topLevel ? modelFields({ ...nested, ...explicit, ...topLevel }) : undefined,
  };
}

function modelFields(given: JsonObject): JsonObject | undefined {
  // A client's settings for a guardrail would weaken the operator's.
  const isModelField = (key: string): boolean => !Object.hasOwn(GATEWAY_FIELDS, key) && !isGuardrailSetting(key);
  const fields = Object.entries(given).filter(([key, value]) => value !== null && isModelField(key));
  return fields.length > 0 ? Object.fromEntries(fields) : undefined;
}

/** Carries Anthropic's `cache_control` over to the last of `blocks`. */
export function markCache(
  blocks: { cache?: CacheMarker }[],
  control: { ttl?: string | null } | null | undefined,
): void {
  const last = blocks[blocks.length - 1];
  if (control && last) last.cache = markerOf(control);
}
