import type { InvokeBody } from "../../config/files/invoke.ts";
import type { PlanInput } from "../../conversation/policy/plan.ts";
import { needsThinking, outputLimit, thinkingBudget } from "../../conversation/policy/reasoning.ts";
import { unsupported } from "../../core/errors.ts";
import type { Estimate } from "../../core/exchange.ts";
import { eachField, fieldsOf, valueAt, withValue } from "../../json/fields.ts";
import type { JsonObject } from "../../json/json.ts";
import type { Model } from "../../models/model.ts";
import { taskOf } from "../../models/tasks.ts";
import { mostOutput } from "../own-limits.ts";
import { searchUnits } from "../search-units.ts";
import { stringOf } from "./prompt.ts";
import { modelFieldsOf, type Reading } from "./request.ts";

/** Where Anthropic's thinking object may stand, in its own body and in Converse's. */
const THINKING_PATHS = [
  "thinking",
  "additionalModelRequestFields.thinking",
  "additionalModelRequestFields.reasoning_config",
];
const ADD_IT = "The operator can describe it in invoke.toml";

/** A null, a 0 or a -1 may mean no limit at all. In Anthropic's format, 0 only fills the cache. */
function isLimit(value: unknown, { prompt }: InvokeBody): value is number {
  return typeof value === "number" && value >= (prompt === "anthropic" ? 0 : 1);
}

/** An alias's limit and temperature fill gaps. In every known body, the sampling fields stand beside the limit. */
export function withAliasDefaults(body: JsonObject, kind: InvokeBody | undefined, model: Model): JsonObject {
  const [usual] = kind?.limits ?? [];
  if (!model.presets || !kind?.limits || !usual) return body;
  const { default_max_tokens: limit, temperature } = model.presets;
  const beside = (key: string): string => usual.replace(/\w+$/, key);
  const has = (path: string): boolean => valueAt(body, path) !== undefined;
  const { capabilities } = model;
  const isRuledOut =
    THINKING_PATHS.some(has) ||
    capabilities.has("drop_sampling_params") ||
    capabilities.has("drop_temperature") ||
    (capabilities.has("temperature_topp_conflict") && (has(beside("topP")) || has(beside("top_p"))));
  let result = body;
  if (temperature !== undefined && !has(beside("temperature")) && !isRuledOut)
    result = withValue(result, beside("temperature"), Math.min(temperature, 1));
  if (!limit || kind.limits.some(has)) return result;
  const fitted = outputLimit(limit, model) ?? limit;
  return withThinkingBelow(withValue(result, usual, fitted), fitted, fitted, model);
}

/** Holds a body to the operator's cap on output. Without a cap it is left as it is. */
export function capped(body: JsonObject, kind: InvokeBody | undefined, model: Model): JsonObject {
  const cap = model.outputCap;
  if (!cap || (kind && kind.makes !== "text")) return body;
  const [usual] = kind?.limits ?? [];
  if (!kind?.limits || !usual)
    throw unsupported("model", `has a cap on its output, and the place of its output limit is unknown. ${ADD_IT}`);
  const stated = kind.limits.filter((path) => valueAt(body, path) !== undefined);
  let result = body;
  for (const path of stated.length > 0 ? stated : [usual]) {
    const asked = valueAt(body, path);
    if (isLimit(asked, kind) && asked <= cap) continue;
    const wanted = isLimit(asked, kind) ? asked : undefined;
    const limit = Math.min(cap, outputLimit(wanted, model) ?? cap);
    result = withThinkingBelow(withValue(result, path, limit), wanted, limit, model);
  }
  return result;
}

/** A thinking budget must stay below the limit. */
function withThinkingBelow(body: JsonObject, asked: number | undefined, limit: number, model: Model): JsonObject {
  const path = THINKING_PATHS.find((one) => typeof valueAt(body, `${one}.budget_tokens`) === "number");
  if (!path) return body;
  const budgetTokens = valueAt(body, `${path}.budget_tokens`) as number;
  const fitted = thinkingBudget({ budgetTokens }, asked ?? limit, model);
  if (fitted && fitted.budget < limit) return withValue(body, `${path}.budget_tokens`, fitted.budget);
  const editsPath = path.replace(/\w+$/, "context_management.edits");
  const edits = valueAt(body, editsPath);
  const off = withValue(body, path, undefined);
  if (!Array.isArray(edits)) return off;
  const kept = edits.filter((edit) => !needsThinking(`${fieldsOf(edit).type}`));
  return withValue(off, editsPath, kept);
}

/** The most that a call may use. `body` is as it will be sent, in `bytes` bytes. */
export function sizeOf(
  body: JsonObject,
  bytes: number,
  { request, kind, prompt, media }: Reading,
  input: PlanInput,
): Estimate & { unseenTokens?: number } {
  const copies = (kind?.copies ?? []).reduce((product, path) => product * countOf(valueAt(body, path)), 1);
  const unbounded = kind && unpricedIn(body, kind);
  const units = kind?.makes === "images" ? { image: copies } : kind?.makes === "data" && rerankUnits(body, input);
  if (units) return { inputTokens: 0, mostInputTokens: 0, maxTokens: 0, units, unbounded };
  const size = media.sizeOf({ length: bytes });
  // Where the format is unknown, what was taken for an image may be read as text.
  if (!prompt) size.mostInputTokens = bytes + media.sizeOf({ length: 0 }).mostInputTokens;
  if (!kind) return { ...size, unbounded: `the gateway does not know this model's own body. ${ADD_IT}` };
  if (kind.makes !== "text") return { ...size, maxTokens: 0, unbounded };

  const limits = (kind.limits ?? []).map((path) => valueAt(body, path)).filter((value) => value !== undefined);
  const isLimited = limits.length > 0 && limits.every((limit) => isLimit(limit, kind));
  const stated = isLimited ? Math.max(...(limits as number[])) : undefined;
  let most = stated;
  if (kind.prompt !== "anthropic") {
    const conversation = { ...input.conversation, modelFields: modelFieldsOf({ api: request.api, body }) };
    most = mostOutput(stated, { ...input, conversation });
  }
  if (copies === 1) return { ...size, maxTokens: most, unbounded };
  return {
    ...size,
    mostInputTokens: size.mostInputTokens * copies,
    maxTokens: most && most * copies,
    unbounded: unbounded ?? (most ? undefined : "the request asks for several replies and sets no output limit"),
  };
}

/** Counted as on the rerank API. A document that is an object counts as its JSON. */
function rerankUnits(body: JsonObject, { model, config }: PlanInput): Estimate["units"] {
  const format = taskOf(config.files.tasks, model);
  if (format?.task !== "rerank") return undefined;
  const { query, documents, max_tokens_per_doc: most } = body;
  const job = {
    query: stringOf(query),
    documents: [documents].flat().map(stringOf),
    maxTokensPerDoc: format.takes_max_tokens && typeof most === "number" && most >= 1 ? most : undefined,
  };
  return { search_unit: searchUnits(job, format) };
}

/** More than any model makes, and few enough that a product of several stays a number. */
const MOST_COPIES = 1_000_000;

function countOf(value: unknown): number {
  const isScalar = typeof value === "number" || typeof value === "string";
  const count = Array.isArray(value) ? value.length : isScalar ? Number(value) : 1;
  return count > 1 ? Math.min(Math.ceil(count), MOST_COPIES) : 1;
}

function unpricedIn(body: JsonObject, { unpriced }: InvokeBody): string | undefined {
  let found: string | undefined;
  if (unpriced)
    eachField(body, (key) => {
      if (unpriced.includes(key)) found ??= key;
      return !found;
    });
  return found && `the gateway cannot tell what this model charges for "${found}"`;
}
