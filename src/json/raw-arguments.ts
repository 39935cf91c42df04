import type { Edits } from "./edits.ts";
import { type JsonObject, parseExact } from "./json.ts";
import type { RawText } from "./raw-text.ts";

/** What is known of an object that came in a string, from having parsed the same bytes before. None of it is text. */
export interface ArgumentFacts {
  /** They turn the string's bytes into the object's. */
  edits: Edits;
  /** Of the object's JSON, in bytes. */
  length: number;
  checksum: number;
  /** The memory that it would take once parsed. */
  parsedBytes: number;
}

/** A tool call's arguments, left in the string that they came in. They are an object with no empty key at any depth. */
export class RawArguments {
  constructor(
    readonly text: RawText,
    readonly facts: ArgumentFacts,
  ) {}

  toJSON(): JsonObject {
    return parseExact(String(this.text)) as JsonObject;
  }
}

export function parsedArguments(input: JsonObject | RawArguments): JsonObject {
  return input instanceof RawArguments ? input.toJSON() : input;
}
