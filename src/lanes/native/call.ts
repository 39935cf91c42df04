import { modelPath } from "../../aws/transport.ts";
import { type CachePlan, planCache } from "../../conversation/cache/plan.ts";
import { DEFAULT_FLOOR, floorOf } from "../../conversation/cache/points.ts";
import type { BedrockOptions } from "../../conversation/conversation.ts";
import { bedrockOptions, type PlannedOptions } from "../../conversation/policy/bedrock-options.ts";
import type { PlanInput } from "../../conversation/policy/plan.ts";
import { unsupported } from "../../core/errors.ts";
import { fieldsOf } from "../../json/fields.ts";
import type { JsonObject } from "../../json/json.ts";
import { JsonBody } from "../../json/json-body.ts";
import { onlyMantleServes } from "../../models/backends.ts";
import type { Model } from "../../models/model.ts";
import { requireTextModel } from "../../models/tasks.ts";
import type { Call } from "../call.ts";
import { latestTokens, openingHash } from "../choose.ts";
import { guardrailField, optionHeaders } from "../invoke-options.ts";
import { underGuardrail } from "./guardrail.ts";
import { capped, sizeOf, withAliasDefaults } from "./limits.ts";
import type { ReplyShape } from "./meters.ts";
import { kindOf, type Reading } from "./request.ts";

const OPERATIONS = {
  converse: { whole: "converse", streamed: "converse-stream" },
  invoke: { whole: "invoke", streamed: "invoke-with-response-stream" },
};

/** The client's own call, with only the operator's rules and the cache points added. `asked` is the model that it was written for. */
export function nativeCall<Result>(
  reading: Reading,
  asked: Model,
  input: PlanInput,
  receiver: (shape: ReplyShape) => Call<Result>["receive"],
): Call<Result> {
  const { request, kind, prompt } = reading;
  const { api, stream } = request;
  const { conversation, model, config } = input;
  checkModel(reading, asked, input);
  const options = optionsOf(reading, input);
  let body = capped(withAliasDefaults(request.body, kind, model), kind, model);
  const cache = planFor(reading, body, input);
  if (prompt && cache && takesOver(cache, input)) body = prompt.withPoints(body, cache.points);
  const isGuarded = config.settings.GUARDRAIL_ID && options.guardrailConfig;
  if (isGuarded) body = underGuardrail(body, api, config.settings);
  if (api === "converse") body = { ...body, ...optionFields(options, stream || !isGuarded) };
  else if (isGuarded) body = { ...body, ...guardrailField(options, stream) };

  const sent = new JsonBody(body);
  const size = sizeOf(body, sent.length, reading, input);
  const { inputTokens, units } = size;
  const cacheMs = cache?.lifeMs;
  return {
    lane: "native",
    why: "the client speaks Bedrock's own API",
    request: {
      service: "runtime",
      path: modelPath(model.callId, OPERATIONS[api][stream ? "streamed" : "whole"]),
      body: sent,
      headers: api === "invoke" ? optionHeaders(options) : undefined,
    },
    receive: receiver({
      format: api === "converse" ? api : kind?.prompt === "anthropic" ? "anthropic" : "other",
      makesText: (kind?.makes ?? "text") === "text",
      inputTokens,
      units,
      likelyTier: options.likelyTier,
      mayCountCacheTwice: api === "converse" && model.capabilities.has("input_includes_cache"),
    }),
    ...size,
    serviceTier: options.serviceTier?.type,
    likelyCached: () => (cacheMs ? Math.max(0, inputTokens - latestTokens(conversation)) : 0),
    cacheMs,
    cacheWatch: cache?.watch,
    opening: prompt && ((seed) => openingHash(conversation, seed)),
    // The whole body is the client's, so no refusal of it may teach the gateway anything about the model.
    hasClientFields: true,
    cache,
  };
}

function checkModel({ request, kind }: Reading, asked: Model, { model, config }: PlanInput): void {
  if (/^arn:.*:prompt\//i.test(model.callId))
    throw unsupported("model", "is a stored prompt of the gateway's AWS account, which all keys share");
  if ((kind?.makes ?? "text") === "text") requireTextModel(config.files.tasks, model);
  if (onlyMantleServes(model))
    throw unsupported(
      "model",
      "is served by Bedrock's mantle endpoint; name an inference profile or a runtime model id",
    );
  if (model.matchId === asked.matchId) return;
  // A fallback's vectors or scores would be taken for those of the model that was asked for.
  const mayStandIn = kind && (kind.makes !== "data" || asked.weight !== undefined);
  if (!mayStandIn || !Bun.deepEquals(kindOf(request, model, config), kind))
    throw unsupported("model", "is not known to take the same body as the model that it stands in for");
}

/** As on the other APIs, the operator's guardrail is for what generates, and the tier and latency for text. */
function optionsOf({ kind, isJudged }: Reading, { conversation, config, metadata, model }: PlanInput): PlannedOptions {
  let { settings } = config;
  if (kind?.makes !== "text") settings = { ...settings, SERVICE_TIER: undefined, LATENCY_MODE: undefined };
  if (kind?.makes === "data") settings = { ...settings, GUARDRAIL_ID: undefined };
  const options = bedrockOptions(conversation.options, settings, metadata, model.capabilities);
  return isJudged ? { ...options, guardrailConfig: undefined } : options;
}

function optionFields(options: BedrockOptions, keepsMode: boolean): BedrockOptions {
  const { guardrailConfig: guardrail, serviceTier, performanceConfig, requestMetadata } = options;
  const guardrailConfig = keepsMode ? guardrail : guardrail && { ...guardrail, streamProcessingMode: undefined };
  return { guardrailConfig, serviceTier, performanceConfig, requestMetadata };
}

function planFor({ prompt }: Reading, body: JsonObject, input: PlanInput): CachePlan | undefined {
  if (!prompt || prompt.isIrregular || prompt.view.messages.length === 0) return undefined;
  const fields = body.additionalModelRequestFields ? fieldsOf(body.additionalModelRequestFields) : body;
  const [config, ownConfig] = [fieldsOf(body.outputConfig), fieldsOf(fields.output_config)];
  const setting = {
    model: input.model.callId,
    effort: [fields.thinking, fields.reasoning_config, fields.reasoningConfig, config.effort, ownConfig.effort],
    toolUse: [fields.tool_choice, fieldsOf(body.toolConfig).toolChoice, config.textFormat, ownConfig.format],
  };
  return planCache(prompt.view, prompt.blocks.format, input.model, setting, input);
}

/** Where the gateway sees nothing to cache, in a short prompt or on a model that it does not know, the client's markers stay. */
function takesOver({ points, clientMarked }: CachePlan, { conversation, model }: PlanInput): boolean {
  if (points.length > 0) return true;
  return clientMarked && floorOf(conversation, model.params.cache_min_tokens ?? DEFAULT_FLOOR) !== undefined;
}
