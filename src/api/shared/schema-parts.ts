import { Kind, Type, TypeRegistry } from "@sinclair/typebox";
import { badRequest } from "../../core/errors.ts";
import { checked, maybe } from "../../core/schema.ts";
import { isLongInteger, type LongInteger } from "../../json/json.ts";
import { isText, type RawText, TextPlaces } from "../../json/raw-text.ts";
import { plainId } from "./reasoning-carrier.ts";

export const Anything = Type.Optional(Type.Unknown());
export const Text = Type.String();
/** A string at one of the places of `PROMPT_TEXT`. */
export const LongText = Type.Unsafe<string | RawText>({ [Kind]: "LongText", type: "string" });
TypeRegistry.Set("LongText", (_schema, value) => isText(value));
/** Of a tool, a namespace, a file or a speaker. It may be repeated many times in what is sent. */
export const Label = Type.String({ maxLength: 512 });
/** Other gateways put a model's signature into an id. */
const MAX_ID_CHARS = 65_536;
export const ItemId = Type.String({ maxLength: MAX_ID_CHARS });
/** The reasoning that a tool call's id may carry has a limit of its own. */
export const CallId = Type.Unsafe<string>({
  [Kind]: "CallId",
  type: "string",
  expected: `a string of at most ${MAX_ID_CHARS} characters`,
});
TypeRegistry.Set(
  "CallId",
  (_schema, id) => typeof id === "string" && (id.length <= MAX_ID_CHARS || plainId(id).length <= MAX_ID_CHARS),
);
/** For a field that is passed on unread, where an integer beyond 2^53 keeps its digits. */
export const AnyInteger = Type.Unsafe<number | LongInteger>({
  [Kind]: "AnyInteger",
  type: "integer",
  expected: "integer",
});
TypeRegistry.Set("AnyInteger", (_schema, value) => Number.isInteger(value) || isLongInteger(value));
export const ModelName = maybe(Text);
export const MAX_TOKEN_LIMIT = 2 ** 31 - 1;
export const TokenLimit = maybe(Type.Integer({ minimum: 1, maximum: MAX_TOKEN_LIMIT }));
export const Temperature = maybe(Type.Number({ minimum: 0, maximum: 2 }));
export const TopP = maybe(Type.Number({ minimum: 0, maximum: 1 }));
export const Flag = maybe(Type.Boolean());
export const StreamOptions = maybe(Type.Object({ include_usage: Flag }));
/** OpenAI's, on a response, a conversation or a batch. */
export const Metadata = maybe(
  Type.Record(Type.String({ pattern: "^[\\s\\S]{0,64}$" }), Type.String({ maxLength: 512 }), {
    maxProperties: 16,
    additionalProperties: false,
    expected: "at most 16 strings, under keys of at most 64 characters",
  }),
);
const MAX_BETAS = 256;
const BetaList = Type.Array(Label, { maxItems: MAX_BETAS });
/** A string is a list with commas, which `betasIn` holds to the same limits. */
export const Betas = maybe(Type.Union([BetaList, Text]));
export const CacheControl = maybe(Type.Object({ ttl: maybe(Text) }));

/** Well above what clients send, and low enough that a request within them is cheap to refuse or to translate. */
export const MAX_MESSAGES = 100_000;
export const MAX_TOOLS = 2048;

/** The blocks of one turn or tool result, and the calls of one turn. */
export const MAX_PARTS = 10_000;
const StopSequence = Type.String({ maxLength: 1000 });
export const StopSequences = Type.Array(StopSequence, { maxItems: 64 });
export const Stop = maybe(Type.Union([StopSequence, StopSequences]));

/** A turn, an item or a block. Each API nests them in its own way, under the same few keys. */
const CONTENT = new TextPlaces(
  "content",
  "output",
  "text",
  "image_url",
  "file_data",
  "arguments",
  "thinking",
  "signature",
);
CONTENT.with("content", CONTENT)
  .with("output", CONTENT)
  .with("tool_calls", new TextPlaces().with("function", new TextPlaces("arguments")))
  .with("input", TextPlaces.ANYWHERE)
  .with("image_url", new TextPlaces("url"))
  .with("file", new TextPlaces("file_data"))
  .with("source", new TextPlaces("data"));

const TOOL = new TextPlaces("description").withSchemas("parameters", "input_schema");
TOOL.with("function", TOOL);

/** Where the conversation APIs take a RawText or a RawSchema. Whatever reads one of these places must expect it. */
export const PROMPT_TEXT = new TextPlaces("input", "system", "instructions")
  .with("messages", CONTENT)
  .with("input", CONTENT)
  .with("system", CONTENT)
  .with("tools", TOOL);

/** For a list of parts that no schema has checked. */
export function withinMaxParts(parts: unknown[], param: string): unknown[] {
  if (parts.length > MAX_PARTS) throw badRequest(param, `must have at most ${MAX_PARTS} items`);
  return parts;
}

export function betasIn(given: string | string[] | null | undefined, param: string): string[] {
  if (!given) return [];
  const betas = typeof given === "string" ? checked(BetaList, given.split(",", MAX_BETAS + 1), param) : given;
  return betas.map((beta) => beta.trim());
}

/** Other servers use 0 and -1 for "off". */
export function topKOf({ top_k }: { top_k?: number | null }): number | undefined {
  return top_k && top_k > 0 ? top_k : undefined;
}
