import { ByteWriter } from "./byte-writer.ts";
import { Copier } from "./edits.ts";
import type { JsonObject } from "./json.ts";
import { RawSchema } from "./raw-schema.ts";
import { RawText, TextPlaces } from "./raw-text.ts";
import { findLongValues } from "./scan.ts";
import { SPACE } from "./strings.ts";
import { MAX_JSON_VALUES } from "./survey.ts";

type Unread = RawText | RawSchema;

/**
 * Parses a JSON text, and leaves its long values at `places` unread. `parse` gets the rest of the text, and the weight
 * of the schemas that were taken out. `json` may be respelled. What `owner` has sent before is not scanned again.
 */
export function parseUnread<Value>(
  json: Buffer,
  places: TextPlaces,
  parse: (rest: Buffer, weight: number) => Value,
  owner?: string,
): Value {
  const { rest, values, weight } = setAside(json, places, owner);
  const parsed = parse(rest, weight);
  if (parsed && values.length > 0) putBack(parsed, values, places);
  return parsed;
}

interface SetAside {
  /** It must be used up before any other code runs. */
  rest: Buffer;
  values: Unread[];
  /** What the schemas among them would take once parsed, in values. */
  weight: number;
}

/** A shorter text is not worth the search. */
const MIN_JSON_BYTES = 256;

/**
 * While the rest is parsed, numbers stand in for the values, since a number takes no memory. They begin at a random one
 * of 15 digits, so that no text holds them and none is rounded. It is written in two halves.
 */
const HIGH_DIGITS = Buffer.from(String(Math.floor(1e7 + Math.random() * 9e7)));
const LOW_DIGITS = Math.floor(1e6 + Math.random() * (9e6 - MAX_JSON_VALUES));
const FIRST_STAND_IN = Number(`${HIGH_DIGITS}${LOW_DIGITS}`);

/**
 * Takes the long values out of a JSON text, and leaves stand-ins. Only well-formed values are taken, so what is left
 * parses just if the whole would.
 */
export function setAside(json: Buffer, places: TextPlaces, owner?: string): SetAside {
  const stretches = json.length > MIN_JSON_BYTES ? findLongValues(json, places.takesSchemas, owner) : [];
  const values: Unread[] = [];
  if (stretches.length === 0) return { rest: json, values, weight: 0 };
  const rest = ByteWriter.scratch();
  let inPlace: Copier | undefined;
  let [offset, from, weight] = [0, 0, 0];
  for (const stretch of stretches) {
    for (const span of stretch.spans) {
      const start = offset + span.start;
      rest.range(json, from, start);
      rest.bytes(HIGH_DIGITS);
      rest.digits(LOW_DIGITS + values.length);
      // So that nothing which follows can become part of the number.
      rest.byte(SPACE);
      from = offset + span.end;
      let end = from;
      if (span.edits) {
        inPlace ??= new Copier(json, json);
        end = inPlace.edited(start, from, span.edits, start);
      }
      // Spaces fill the gap, so that `json` means the same.
      if (end < from) json.fill(SPACE, end, from);
      values.push(
        span.schema ? new RawSchema(json, start, end, span.schema, span) : new RawText(json, start + 1, end - 1, span),
      );
    }
    offset += stretch.length;
    weight += stretch.weight;
  }
  rest.range(json, from, json.length);
  return { rest: rest.view(), values, weight };
}

/** Replaces each stand-in in a parsed text: by its unread value at one of `places`, and by an ordinary one elsewhere. */
function putBack(value: object, values: (Unread | undefined)[], places: TextPlaces | undefined): void {
  if (Array.isArray(value)) {
    for (const item of value) if (typeof item === "object" && item) putBack(item, values, places);
    return;
  }
  const holder = value as JsonObject;
  const isAnywhere = places === TextPlaces.ANYWHERE;
  for (const key in holder) {
    const item = holder[key];
    if (typeof item === "object") {
      if (item) putBack(item, values, isAnywhere ? places : places?.below.get(key));
    } else if (typeof item === "number" && item >= FIRST_STAND_IN) {
      const unread = values[item - FIRST_STAND_IN];
      if (!unread) continue;
      // Whoever guessed a stand-in could otherwise multiply a long text.
      values[item - FIRST_STAND_IN] = undefined;
      const staysUnread =
        unread instanceof RawText ? isAnywhere || places?.keys.includes(key) : places?.schemaKeys.includes(key);
      holder[key] = staysUnread ? unread : unread.toJSON();
    }
  }
}
