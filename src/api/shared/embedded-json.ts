import { GatewayError } from "../../core/errors.ts";
import type { Exchange } from "../../core/exchange.ts";
import { Checksums } from "../../json/checksum.ts";
import { dropsTowards } from "../../json/edits.ts";
import { isObject, tryParse } from "../../json/json.ts";
import { JsonBody } from "../../json/json-body.ts";
import { hasEmptyKey } from "../../json/keys.ts";
import { type ArgumentFacts, RawArguments } from "../../json/raw-arguments.ts";
import { type LongText, RawText, TextPlaces } from "../../json/raw-text.ts";
import { parseUnread } from "../../json/set-aside.ts";
import { unescaped } from "../../json/strings.ts";
import { BYTES_PER_VALUE, MAX_JSON_VALUES } from "../../json/survey.ts";

/** Up to this, a string costs less than a buffer of its own. */
const SHORT_BYTES = 400;

let hold: ((bytes: number) => void) | undefined;

/**
 * Reads JSON that travels in a string, such as a tool call's arguments. Undefined for text that is not JSON. The long
 * strings inside a RawText stay unread.
 */
export function parseEmbedded(text: LongText, holding = hold): unknown {
  const json = text instanceof RawText && text.length > SHORT_BYTES && unescaped(text.source, text.start, text.end);
  if (!json) return tryParse(String(text), holding);
  return parseUnread(json, TextPlaces.ANYWHERE, (rest) => tryParse(rest.toString(), holding));
}

/** Like `parseEmbedded`, but an object that its key has sent twice before is not read again. */
export function parseArguments(text: LongText): unknown {
  const notes = text instanceof RawText ? text.notes : undefined;
  if (!notes?.editRoom || notes.asArguments === "unfit") return parseEmbedded(text);
  if (typeof notes.asArguments === "object") {
    hold?.(notes.asArguments.parsedBytes);
    return new RawArguments(text as RawText, notes.asArguments);
  }
  let parsedBytes = 0;
  const parsed = parseEmbedded(text, (bytes) => {
    parsedBytes = bytes;
    hold?.(bytes);
  });
  notes.asArguments = factsOf(parsed, text as RawText, notes.editRoom, parsedBytes) ?? "unfit";
  return parsed;
}

/** The edits come from comparing the text with what is sent for it, so they give the same bytes whatever it holds. */
function factsOf(parsed: unknown, text: RawText, editRoom: number, parsedBytes: number): ArgumentFacts | undefined {
  if (!isObject(parsed) || hasEmptyKey(parsed)) return undefined;
  const sent = new JsonBody(parsed).borrowBytes();
  const edits = dropsTowards(sent, text.bytes, editRoom);
  return edits && { edits, length: sent.length, checksum: new Checksums().piecewise(parsed), parsedBytes };
}

/** Runs a request's decoder, which must not wait, and holds all the JSON in its strings to the limits of one body. */
export function decoding<Result>(exchange: Exchange, decode: () => Result): Result {
  let values = 0;
  hold = (bytes) => {
    values += bytes / BYTES_PER_VALUE;
    if (values > MAX_JSON_VALUES)
      throw new GatewayError("bad_request", `The request's tool calls hold more than ${MAX_JSON_VALUES} JSON values.`);
    exchange.hold(bytes);
  };
  try {
    return decode();
  } finally {
    hold = undefined;
  }
}
