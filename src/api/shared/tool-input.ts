import type { ToolSpec } from "../../conversation/conversation.ts";
import { isBlank } from "../../conversation/repair/context.ts";
import { isObject, type JsonObject, tryParse } from "../../json/json.ts";
import type { RawArguments } from "../../json/raw-arguments.ts";
import { isText, type LongText } from "../../json/raw-text.ts";
import { parseArguments } from "./embedded-json.ts";

/** Bedrock takes only an object. Arguments that are cut off, or are some other JSON, are kept inside one. */
export function toolInput(given: string): JsonObject;
export function toolInput(given: unknown): JsonObject | RawArguments;
export function toolInput(given: unknown): JsonObject | RawArguments {
  if (!isText(given))
    return isObject(given) ? given : given === undefined || given === null ? {} : { arguments: given };
  if (isBlank(given)) return {};
  const parsed = parseArguments(given);
  return isObject(parsed) ? parsed : parsed === null ? {} : { arguments: given };
}

/** OpenAI's custom tools take free text, which travels as one string argument. A grammar is shown to the model. */
export function customToolSpec(
  name: string,
  description: LongText | undefined,
  format: JsonObject | undefined,
): ToolSpec {
  const grammar = isObject(format?.grammar) ? format.grammar : format;
  const rules =
    typeof grammar?.definition === "string"
      ? ` It must match this ${typeof grammar.syntax === "string" ? grammar.syntax : "formal"} grammar:\n${grammar.definition}`
      : "";
  const input = { type: "string", description: `The tool's raw input text.${rules}` };
  return { name, description, inputSchema: { json: { type: "object", properties: { input }, required: ["input"] } } };
}

/** The free text inside a custom tool's JSON arguments. */
export function customToolText(json: string): string {
  const parsed = tryParse(json);
  return isObject(parsed) && typeof parsed.input === "string" ? parsed.input : json;
}
