import { EFFORTS, type Effort } from "../../config/efforts.ts";
import type { EffortPath } from "../../config/files/reasoning.ts";
import type { JsonObject } from "../../json/json.ts";
import { isObject } from "../../json/json.ts";
import { lowerCap, type Model } from "../../models/model.ts";
import type { Conversation, Message, ReasoningRequest } from "../conversation.ts";
import { lastSpokenAt } from "../conversation.ts";

/** Anthropic's `thinking` object. */
export interface Thinking {
  type: "enabled" | "adaptive" | "between_tools" | "disabled";
  budget_tokens?: number;
  display?: string;
}

export interface ReasoningPlan {
  maxTokens?: number;
  /** For the budget and adaptive paths. */
  thinking?: Thinking;
  /** The effort that the model gets, on any path but the budget. */
  effort?: Effort;
  /** For the paths of reasoning.toml. */
  fields?: JsonObject;
  outputConfig?: JsonObject;
  /** Thinking of this kind rules out sampling fields and prefill. */
  exclusive?: boolean;
}

export interface ReasoningInput {
  request: ReasoningRequest | undefined;
  maxTokens: number | undefined;
  /** The model is in the middle of a tool loop whose thinking the client did not return. */
  lostThinking: boolean;
  /** The `type` of the client's own thinking object, and the effort that came with it. */
  form?: { type: string; effort?: Effort };
}

const ADAPTIVE_EFFORTS: Effort[] = ["low", "medium", "high", "xhigh", "max"];

/** The client's own form of thinking where messages.toml says that the model takes it, and else the model's usual one. */
export function fitReasoning(input: ReasoningInput, model: Model, paths: EffortPath[]): ReasoningPlan {
  const { form } = input;
  const { capabilities, allowlist, params } = model;
  const keepsForm =
    form &&
    allowlist.thinking_types.includes(form.type) &&
    params.reasoning_path !== "none" &&
    !capabilities.has("one_thinking_form");
  if (keepsForm && form.type === "between_tools") {
    const effort = form.effort && adaptiveEffort(form.effort, model);
    return { maxTokens: outputLimit(input.maxTokens, model), thinking: { type: form.type }, effort, exclusive: true };
  }
  const ownPath = form?.type === "adaptive" ? "adaptive_thinking" : "budget_tokens";
  const plan = fitToPath(input, keepsForm ? ownPath : params.reasoning_path, model, paths);
  const { thinking } = plan;
  if (!thinking || thinking.type === "disabled") return plan;
  // A model that still takes a budget shows its reasoning unasked, so the client's own form needs no addition.
  if (keepsForm && allowlist.thinking_types.includes("enabled")) thinking.display = input.request?.display;
  if (capabilities.has("no_thinking_display")) thinking.display = undefined;
  return plan;
}

/** A context edit that clears thinking is refused while thinking is off. */
export function needsThinking(editType: string): boolean {
  return editType.startsWith("clear_thinking");
}

/** The nearest effort that `output_config` takes. */
export function adaptiveEffort(effort: Effort, model: Model): Effort {
  return nearest(effort, adaptiveEfforts(model));
}

function adaptiveEfforts({ allowlist, params }: Model): Effort[] {
  return allowlist.efforts.length > 0 ? (allowlist.efforts as Effort[]) : (params.efforts ?? ADAPTIVE_EFFORTS);
}

function fitToPath(input: ReasoningInput, name: string | undefined, model: Model, paths: EffortPath[]): ReasoningPlan {
  const { request } = input;
  const off = { maxTokens: outputLimit(input.maxTokens, model) };
  if (!request) return off;
  if (name === "budget_tokens") {
    if (request.effort === "none" || input.lostThinking) return off;
    const fitted = thinkingBudget(request, input.maxTokens, model);
    if (!fitted) return off;
    const { budget, maxTokens } = fitted;
    return { maxTokens, thinking: { type: "enabled", budget_tokens: budget }, exclusive: true };
  }

  const asked = request.effort ?? (request.budgetTokens ? effortOfBudget(request.budgetTokens) : undefined);
  const path = paths.find((one) => one.name === name);
  const efforts = path ? (model.params.efforts ?? path.efforts) : adaptiveEfforts(model);
  const staysOff = asked === "none" && !efforts.includes("none") && !model.capabilities.has("thinking_always_on");
  if (name === "adaptive_thinking") {
    if (staysOff)
      return model.capabilities.has("thinking_on_by_default") ? { ...off, thinking: { type: "disabled" } } : off;
    // Newer models hide their reasoning unless asked to show it.
    const display = request.display ?? (asked === "none" ? undefined : "summarized");
    return {
      ...off,
      thinking: { type: "adaptive", display },
      effort: asked && nearest(asked, efforts),
      exclusive: true,
    };
  }

  if (!path || staysOff) return off;
  // An effort that takes no output limit would escape the cap.
  const usable = bindingCap(model) ? efforts.filter((one) => !path.bare_efforts?.includes(one)) : efforts;
  if (usable.length === 0) return off;
  const effort = nearest(asked ?? "medium", usable);
  const exclusive = path.bare_efforts?.includes(effort);
  const maxTokens = exclusive ? undefined : off.maxTokens;
  return {
    maxTokens,
    effort,
    fields: fill(path.fields, effort),
    outputConfig: fill(path.output_config, effort),
    exclusive,
  };
}

/** A tie goes towards "high"; only "none" itself may become "none". */
function nearest(effort: Effort, accepted: Effort[]): Effort {
  if (accepted.includes(effort)) return effort;
  const distance = (from: Effort, to: Effort): number => Math.abs(EFFORTS.indexOf(from) - EFFORTS.indexOf(to));
  return accepted.toSorted(
    (a, b) => distance(a, effort) - distance(b, effort) || distance(a, "high") - distance(b, "high"),
  )[0] as Effort;
}

function fill(template: JsonObject | undefined, effort: Effort): JsonObject | undefined {
  return template && JSON.parse(JSON.stringify(template).replaceAll("{effort}", effort));
}

/** The `maxTokens` to send: the client's or the model's default, within the cap and what the model accepts. */
export function outputLimit(requested: number | undefined, model: Model): number | undefined {
  const { params } = model;
  // Without a limit, Bedrock would reserve the model's ceiling.
  const limit = requested ?? params.default_max_tokens ?? bindingCap(model);
  return limit && Math.min(Math.max(limit, params.min_output_tokens ?? 1), ceilingOf(model));
}

/** The operator's cap, or the room left in the window. One that the model could not reach anyway changes nothing. */
function bindingCap({ outputCap, outputRoom, params }: Model): number | undefined {
  const cap = lowerCap(outputCap, outputRoom);
  return cap && cap < (params.max_output_tokens ?? Number.POSITIVE_INFINITY) ? cap : undefined;
}

function ceilingOf(model: Model): number {
  return bindingCap(model) ?? model.params.max_output_tokens ?? Number.POSITIVE_INFINITY;
}

/** Clients learn new efforts before the gateway does, so one that is unknown counts as the middle one. */
export function effortOf(given: unknown): Effort | undefined {
  return typeof given === "string" && given ? (EFFORTS.find((known) => known === given) ?? "medium") : undefined;
}

/** Reads Anthropic's `thinking` and its effort, so that they can be fitted to any model. */
export function reasoningFromThinking(thinking: unknown, effort: unknown): ReasoningRequest | undefined {
  if (!isObject(thinking)) return undefined;
  // `between_tools` is the least that its models can think, so on any other it asks for the least too.
  if (thinking.type === "disabled" || thinking.type === "between_tools") return { effort: "none" };
  const { budget_tokens: budget, display } = thinking;
  return {
    effort: effortOf(effort),
    // Some clients send -1 for "no preference".
    budgetTokens: typeof budget === "number" && budget >= 1 ? Math.floor(budget) : undefined,
    display: typeof display === "string" ? display : undefined,
  };
}

export interface AskedReasoning extends ReasoningInput {
  /** The client's model fields, less a thinking object that `request` now stands for. */
  otherFields?: JsonObject;
  /** That object's key, and what else it held. */
  ownThinking?: { key: string; extras: JsonObject };
}

/** What a request asks for. A thinking object among its model fields beats its effort, and is fitted like it. */
export function askedReasoning(conversation: Conversation, repaired: Message[], model: Model): AskedReasoning {
  const { modelFields, outputEffort, maxTokens, origin } = conversation;
  const asked: AskedReasoning = {
    request: conversation.reasoning,
    maxTokens,
    lostThinking: false,
    otherFields: modelFields,
  };
  const given = origin?.api === "messages" && origin.fields.thinking;
  if (isObject(given)) asked.form = { type: String(given.type), effort: outputEffort };
  // On any other maker's model, an effort can mean nothing but reasoning.
  if (outputEffort && !model.capabilities.has("native_messages")) asked.request ??= { effort: outputEffort };
  const key = modelFields && ["thinking", "reasoning_config"].find((name) => isObject(modelFields[name]));
  // Of a model that no entry describes, the client knows more than the gateway.
  if (key && model.entries.length > 0) {
    const { [key]: thinking, output_config, ...others } = modelFields;
    const { type, budget_tokens, display, ...extras } = thinking as JsonObject;
    const { effort, ...outputConfig } = isObject(output_config) ? output_config : {};
    const stated = asked.request?.effort;
    asked.request = reasoningFromThinking(thinking, effort ?? (stated === "none" ? undefined : stated));
    asked.otherFields = Object.keys(outputConfig).length > 0 ? { ...others, output_config: outputConfig } : others;
    asked.form = { type: String(type), effort: effortOf(effort) };
    asked.ownThinking = { key, extras };
  }
  const { request } = asked;
  const displays = model.allowlist.thinking_displays;
  if (request?.display && displays.length > 0 && !displays.includes(request.display))
    asked.request = { ...request, display: undefined };
  asked.lostThinking = request !== undefined && hasLostThinking(repaired);
  return asked;
}

/** Budget thinking is refused while a tool loop is open whose assistant turn does not begin with its reasoning. */
function hasLostThinking(messages: Message[]): boolean {
  const opened = lastSpokenAt(messages);
  const loop = messages.slice(opened + 1);
  if (!loop.some(({ role }) => role === "user")) return false;
  const replies = loop.filter(({ role }) => role === "assistant");
  return ![replies[0], replies.at(-1)].some((reply) => reply?.content[0]?.reasoningContent);
}

/** These serve when models.toml has no `default` entry, or no `default_max_tokens` for the model. */
const RATIOS = { low: 0.3, medium: 0.6, high: -1 };
const MIN_BUDGET = 1024;
const DEFAULT_LIMIT = 16_000;

const LEAST_ANSWER = 256;
/** Where the gateway chooses the split, thinking gets at most this share. */
const FAIR_SHARE = 0.75;

export interface ThinkingBudget {
  budget: number;
  maxTokens: number;
}

/** Undefined if a cap leaves no room for the least budget. */
export function thinkingBudget(
  request: ReasoningRequest,
  clientLimit: number | undefined,
  model: Model,
): ThinkingBudget | undefined {
  const { min_budget_tokens: least = MIN_BUDGET, default_max_tokens: usual = DEFAULT_LIMIT } = model.params;
  const cap = bindingCap(model);
  const ceiling = ceilingOf(model);
  const asked = request.budgetTokens;
  let limit = outputLimit(clientLimit ?? usual, model) as number;
  if (asked && !clientLimit) limit = Math.min(Math.max(limit, Math.ceil(asked / FAIR_SHARE)), ceiling);
  const fair = Math.floor(limit * FAIR_SHARE);
  // The client's split was meant for a larger limit, and might leave nothing for the answer.
  const isLowered = limit === cap && clientLimit !== cap;
  if (asked && asked >= least && asked < (isLowered ? fair : limit)) return { budget: asked, maxTokens: limit };
  if (cap && cap < least + LEAST_ANSWER) return undefined;

  const share = asked ? Math.min(asked, fair) : shareOf(limit, request.effort ?? "medium", model);
  const budget = Math.min(
    Math.max(clientLimit && !isLowered ? share : Math.min(share, fair), least),
    ceiling - LEAST_ANSWER,
  );
  return { budget, maxTokens: Math.max(limit, budget + LEAST_ANSWER) };
}

function shareOf(limit: number, effort: Effort, model: Model): number {
  if (effort === "minimal" || effort === "none") return 0;
  const level = effort === "low" || effort === "medium" ? effort : "high";
  const ratio = model.params.budget_ratios?.[level] ?? RATIOS[level];
  return ratio < 0 ? limit - 1 : Math.floor(limit * ratio);
}

/** The effort that a budget stands for, on a model that takes none. */
function effortOfBudget(budget: number): Effort {
  return budget < 4096 ? "low" : budget < 16_000 ? "medium" : "high";
}
