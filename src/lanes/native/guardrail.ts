import type { Settings } from "../../config/settings.ts";
import type { Block, Message } from "../../conversation/conversation.ts";
import { guardsNewestTurn, isGuardrailSetting } from "../../conversation/policy/bedrock-options.ts";
import { badRequest } from "../../core/errors.ts";
import { fieldsOf } from "../../json/fields.ts";
import type { JsonObject } from "../../json/json.ts";
import { isObject } from "../../json/json.ts";
import { isText } from "../../json/raw-text.ts";
import { guardFrom, isSaid } from "../guard-content.ts";
import { withoutGuardMark } from "./converse-blocks.ts";
import type { NativeRequest } from "./request.ts";

const MARK_KEY = /^\s*guard_?content\s*$/i;

/**
 * A body for the operator's guardrail. Where anything is marked or tagged for a guardrail, Bedrock judges only that,
 * so a client's marks are taken off, and the operator's scope decides what is judged.
 */
export function underGuardrail(body: JsonObject, api: NativeRequest["api"], settings: Settings): JsonObject {
  const guarded = withoutSettings(body);
  const { system, messages, additionalModelRequestFields: fields } = guarded;
  if (isObject(fields)) guarded.additionalModelRequestFields = withoutSettings(fields);
  if (system) guarded.system = unmarked(system);
  if (!Array.isArray(messages)) return guarded;
  const turns = messages.map((turn) => (isObject(turn) ? { ...turn, content: unmarked(turn.content) } : turn));
  if (api === "converse" && guardsNewestTurn(settings)) guardLastSaid(turns);
  return { ...guarded, messages: turns };
}

function withoutSettings(fields: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => !isGuardrailSetting(key)));
}

function unmarked(blocks: unknown): unknown {
  if (!Array.isArray(blocks)) return blocks;
  return blocks.map((given) => {
    if (!isObject(given)) return given;
    const block = "guardContent" in given ? withoutGuardMark(given) : given;
    const lookalike = Object.keys(block).find((key) => MARK_KEY.test(key));
    if (lookalike) throw badRequest(lookalike.trim(), "must be written as guardContent");
    const result = fieldsOf(block.toolResult);
    return result.content ? { ...block, toolResult: { ...result, content: unmarked(result.content) } } : block;
  });
}

function guardLastSaid(turns: Message[]): void {
  const isSound = ({ text, image }: Block): boolean =>
    (text === undefined || isText(text)) && (image === undefined || isObject(image?.source));
  // Bedrock refuses any other body, and with no mark it would judge all of it.
  if (!turns.every(({ content }) => content?.every(isSound))) return;
  const start = turns.findLastIndex(({ role, content }) => role === "user" && content.some(isSaid));
  if (start >= 0) guardFrom(turns, start);
}
