import type { Conversation } from "../conversation/conversation.ts";
import type { ReplyStream } from "../conversation/events.ts";
import { bedrockOptions } from "../conversation/policy/bedrock-options.ts";
import type { Plan, PlanInput } from "../conversation/policy/plan.ts";
import { planCall } from "../conversation/policy/plan.ts";
import { generousBlockTokens } from "../conversation/tokens.ts";
import { GatewayError, unsupported } from "../core/errors.ts";
import { escapedBytes } from "../json/raw-text.ts";
import { isTranslatedForMantle, mantleServes, onlyMantleServes } from "../models/backends.ts";
import { requireGeography } from "../models/reach.ts";
import { requireTextModel } from "../models/tasks.ts";
import { anthropicObstacle, refuseCompaction } from "./anthropic/allowlist.ts";
import { ANTHROPIC } from "./anthropic/request.ts";
import type { Call, Lane } from "./call.ts";
import { CONVERSE } from "./converse/request.ts";
import { eventReply } from "./event-reply.ts";
import { MANTLE_CHAT } from "./mantle/chat-request.ts";
import { MANTLE_FORWARDED, MANTLE_RESPONSES } from "./mantle/responses-request.ts";
import { mostOutput } from "./own-limits.ts";

interface Choice {
  lane: Lane;
  why: string;
  /** If it had to be made in order to choose. */
  plan?: Plan;
  /** The client's own format was passed over. */
  isDetour?: boolean;
}

/** The one place that decides which upstream format a conversation takes to a model. */
function chooseLane(input: PlanInput): Choice {
  const { conversation, model } = input;
  const { origin } = conversation;
  const { chat_backend: chat, responses_backend: responses } = model.params;

  if (origin?.api === "messages" && model.capabilities.has("native_messages")) {
    const obstacle = anthropicObstacle(conversation, model, input.config);
    if (!obstacle) return { lane: ANTHROPIC, why: "the client and the model both speak Messages" };
    return { lane: CONVERSE, why: `InvokeModel does not take ${obstacle}`, isDetour: true };
  }
  if (!mantleServes(model)) return { lane: CONVERSE, why: "Converse serves the model" };

  const obstacle = mantleObstacle(input);
  if (obstacle) {
    if (!onlyMantleServes(model)) return { lane: CONVERSE, why: `mantle ${obstacle}` };
    const remedy = "name an inference profile or a runtime model id";
    throw unsupported("model", `is served by Bedrock's mantle endpoint, which ${obstacle}; ${remedy}`);
  }

  let why = "mantle serves the model";
  if (origin?.api === "responses" && origin.asSent && responses === "mantle") {
    const plan = planCall(input, MANTLE_FORWARDED.format);
    const { vital } = plan.context;
    if (!vital) return { lane: MANTLE_FORWARDED, why: "the client and the model both speak Responses", plan };
    why = `the request needs repair: ${vital}`;
  }
  if (!isTranslatedForMantle(model)) return { lane: CONVERSE, why: "models.toml sends it to Converse" };
  if (origin?.api === "chat" && chat === "mantle")
    return { lane: MANTLE_CHAT, why: "the client and the model both speak Chat" };
  return { lane: MANTLE_RESPONSES, why };
}

function mantleObstacle({ conversation, config: { settings } }: PlanInput): string | undefined {
  if (settings.DISABLE_MANTLE) return "DISABLE_MANTLE turns off";
  const { guardrailConfig } = bedrockOptions(conversation.options, settings, undefined);
  return guardrailConfig && "cannot apply a guardrail";
}

/** Chooses the lane, plans the call and has the lane write it. The reply's rules apply whichever it is. */
export function conversationCall(input: PlanInput): Call<ReplyStream> {
  const { origin } = input.conversation;
  requireTextModel(input.config.files.tasks, input.model);
  // Here it holds for a fallback, and for a token count, too.
  if (origin?.api === "messages" && origin.fields.inference_geo)
    requireGeography(String(origin.fields.inference_geo), input.model, input.config);
  const choice = chooseLane(input);
  const { lane, why } = choice;
  if (lane !== ANTHROPIC) refuseCompaction(input.conversation, why);
  const plan = choice.plan ?? planOn(choice, input);
  const { request, read } = lane.write(plan, input);
  const { inputTokens, mostInputTokens, unseenTokens } = plan.prompt.media.sizeOf(request.body);
  const { cache, reasoning } = plan;
  const cacheMs = cache.lifeMs;
  return {
    lane: lane.name,
    why,
    request,
    receive: eventReply(read, plan.rules, plan.streamed, inputTokens, plan.options.likelyTier),
    inputTokens,
    mostInputTokens,
    unseenTokens,
    maxTokens: mostOutput(reasoning.maxTokens, input),
    serviceTier: plan.options.serviceTier?.type,
    likelyCached: () => (cacheMs ? Math.max(0, inputTokens - latestTokens(input.conversation)) : 0),
    cacheMs,
    cacheWatch: cache.watch,
    opening: (seed) => openingHash(input.conversation, seed),
    hasClientFields: input.conversation.modelFields !== undefined,
    hasClientMarkers: cache.clientMarked,
    repairs: plan.context.notes,
    cache,
    thinkingBudget: reasoning.thinking?.budget_tokens,
  };
}

/** A tool or block that only Anthropic's format has is refused on a detour, and the client must learn what caused it. */
function planOn({ lane, why, isDetour }: Choice, input: PlanInput): Plan {
  try {
    return planCall(input, lane.format);
  } catch (thrown) {
    if (isDetour && thrown instanceof GatewayError && thrown.code === "unsupported") thrown.message += ` (${why})`;
    throw thrown;
  }
}

/** The opening turn stays the same as a conversation grows, and differs between conversations of one agent. */
export function openingHash({ messages }: Conversation, seed: number): number {
  return (messages[0]?.content ?? []).reduce(
    (hash, { text = "" }) => Bun.hash.xxHash32(escapedBytes(text), hash),
    seed,
  );
}

/** The tokens from the model's last reply on. With no reply yet, everything is new. */
export function latestTokens({ messages }: Conversation): number {
  const replyAt = messages.findLastIndex(({ role }) => role === "assistant");
  if (replyAt < 0) return Number.POSITIVE_INFINITY;
  const blocks = messages.slice(replyAt).flatMap(({ content }) => content);
  return Math.ceil(blocks.reduce((sum, block) => sum + generousBlockTokens(block), 0));
}
