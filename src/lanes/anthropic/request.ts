import { modelPath } from "../../aws/transport.ts";
import { listOf } from "../../conversation/cache/points.ts";
import type { Conversation, MessagesOrigin } from "../../conversation/conversation.ts";
import type { Plan, PlanInput } from "../../conversation/policy/plan.ts";
import { automaticBetas } from "../../conversation/policy/plan.ts";
import type { AskedReasoning, ReasoningPlan } from "../../conversation/policy/reasoning.ts";
import { adaptiveEffort, fitReasoning, needsThinking } from "../../conversation/policy/reasoning.ts";
import type { JsonObject } from "../../json/json.ts";
import { isObject } from "../../json/json.ts";
import { JsonBody } from "../../json/json-body.ts";
import type { Model } from "../../models/model.ts";
import type { Lane, LaneCall, OpenReader } from "../call.ts";
import { guardrailField, optionHeaders } from "../invoke-options.ts";
import { Allowlist, ON_DEMAND } from "./allowlist.ts";
import { AnthropicBlocks } from "./blocks.ts";
import { AnthropicStreamReader, anthropicReplyReader } from "./reader.ts";

/** InvokeModel demands a limit. Only a request to count tokens has none. */
const ANY_LIMIT = 1;
const MAX_USER_ID_CHARS = 256;
const CACHE_CONTROLS = { "5m": { type: "ephemeral" }, "1h": { type: "ephemeral", ttl: "1h" } };

/** InvokeModel in Anthropic's Messages format, for clients of that API. It keeps what Converse has no form for. */
export const ANTHROPIC: Lane = {
  name: "anthropic",
  format: {
    legalToolName: /^[\w-]{1,128}$/,
    maxTemperature: 1,
    isAnthropic: true,
    hasFreeDocuments: true,
    hasOptionalTools: true,
    fitReasoning: fitThinking,
  },
  write(plan, input): LaneCall {
    const { streamed, options } = plan;
    const path = modelPath(input.model.callId, streamed ? "invoke-with-response-stream" : "invoke");
    const body = new JsonBody(anthropicRequest(plan, input));
    const request = { service: "runtime", path, body, headers: optionHeaders(options) } as const;
    return { request, read: streamed ? readStream : anthropicReplyReader };
  },
};

const readStream: OpenReader = (sink) => new AnthropicStreamReader(sink);

function anthropicRequest(plan: Plan, { conversation, model, config }: PlanInput): JsonObject {
  const origin = conversation.origin as MessagesOrigin;
  const allowlist = new Allowlist(config.files.messages, model.allowlist, conversation);
  const { prompt, reasoning, sampling, enforcedJson } = plan;
  const writer = new AnthropicBlocks(allowlist, prompt.toolNames);
  const written = {
    tools: prompt.tools.map((tool) => writer.tool(tool)),
    system: writer.blocks(prompt.system),
    messages: prompt.messages.map(({ role, content }) => ({ role, content: writer.blocks(content) })),
  };
  for (const point of plan.cache.points)
    (listOf(written, point)[point.index] as JsonObject).cache_control = CACHE_CONTROLS[point.ttl];

  const hasTools = written.tools.length > 0;
  const thinks = reasoning.thinking !== undefined && reasoning.thinking.type !== "disabled";
  const given = origin.fields.thinking;
  const extras =
    thinks && isObject(given) && reasoning.thinking?.type !== "between_tools"
      ? allowlist.usedFields("thinking_fields", given)
      : undefined;
  const effort =
    reasoning.effort && (!conversation.outputEffort || allowlist.enable("effort") || thinks)
      ? reasoning.effort
      : undefined;
  const format = enforcedJson && { type: "json_schema", schema: enforcedJson.schema };
  const edits = origin.contextEdits.filter(
    ({ type }) => (thinks || !needsThinking(type)) && allowlist.use("context_edits", type),
  );
  const compaction = origin.fields.compaction && allowlist.enable(ON_DEMAND) ? origin.fields.compaction : undefined;
  const body: JsonObject = {
    ...listedFields(origin, allowlist),
    anthropic_version: config.files.messages.anthropic_version,
    max_tokens: reasoning.maxTokens ?? ANY_LIMIT,
    tools: hasTools ? written.tools : undefined,
    tool_choice: hasTools ? toolChoice(conversation, plan) : undefined,
    system: written.system.length > 0 ? written.system : undefined,
    messages: written.messages,
    temperature: sampling.temperature,
    top_p: sampling.topP,
    top_k: sampling.topK,
    stop_sequences: plan.stops,
    thinking: reasoning.thinking && { ...reasoning.thinking, ...extras },
    output_config: effort || format ? { effort, format } : undefined,
    compaction,
    // The two cannot be combined.
    context_management: edits.length > 0 && !compaction ? { edits } : undefined,
    ...guardrailField(plan.options, plan.streamed),
  };
  const asked = model.allowlist.betas.filter((beta) => origin.betas.includes(beta));
  const betas = new Set([
    ...allowlist.neededBetas,
    ...asked,
    ...automaticBetas(model, plan.streamed && hasTools, config),
  ]);
  for (const beta of model.refusedBetas ?? []) betas.delete(beta);
  body.anthropic_beta = betas.size > 0 ? [...betas].sort() : undefined;
  return body;
}

/** In this format a budget takes a `display` too, and an effort needs no thinking. */
function fitThinking(asked: AskedReasoning, model: Model, { outputEffort }: Conversation): ReasoningPlan {
  const plan = fitReasoning(asked, model, []);
  if (plan.thinking?.type === "enabled" && !model.capabilities.has("no_thinking_display"))
    plan.thinking.display = asked.request?.display;
  if (outputEffort && (model.allowlist.efforts.length > 0 || model.params.reasoning_path === "adaptive_thinking"))
    plan.effort = adaptiveEffort(outputEffort, model);
  return plan;
}

function toolChoice({ toolChoice: choice }: Conversation, { forced, rules }: Plan): JsonObject | undefined {
  const single = rules.singleToolCall || undefined;
  if (forced) return { type: forced.name ? "tool" : "any", name: forced.name, disable_parallel_tool_use: single };
  if (choice === "none" && !rules.json) return { type: "none" };
  return single && { type: "auto", disable_parallel_tool_use: true };
}

function listedFields(origin: MessagesOrigin, allowlist: Allowlist): JsonObject {
  const fields = allowlist.usedFields("fields", origin.fields);
  const user = isObject(fields.metadata) ? fields.metadata.user_id : undefined;
  fields.metadata = typeof user === "string" && user.length <= MAX_USER_ID_CHARS ? { user_id: user } : undefined;
  return fields;
}
