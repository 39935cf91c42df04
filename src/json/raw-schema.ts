import { type JsonObject, parseExact } from "./json.ts";
import type { Notes } from "./raw-text.ts";
import { hasPlainRoot } from "./schema.ts";
import { traitsOf } from "./schema-keywords.ts";

/** What repair must know of a schema to leave it alone. It holds none of its text. */
export interface SchemaFacts {
  traits: number;
  hasPlainRoot: boolean;
}

export function factsOf(schema: JsonObject): SchemaFacts {
  return { traits: traitsOf(schema), hasPlainRoot: hasPlainRoot(schema) };
}

/** A tool's schema, left in the bytes that it came in. An agent sends the same ones on every turn. */
export class RawSchema {
  #parsed: JsonObject | undefined;

  /** From `start` to `end`, `source` holds a JSON object as `JSON.stringify` would write it. */
  constructor(
    readonly source: Buffer,
    readonly start: number,
    readonly end: number,
    readonly facts: SchemaFacts,
    readonly notes: Notes,
  ) {}

  get bytes(): Buffer {
    return this.source.subarray(this.start, this.end);
  }

  toJSON(): JsonObject {
    this.#parsed ??= parseExact(this.source.toString("utf8", this.start, this.end)) as JsonObject;
    return this.#parsed;
  }
}

export function parsedSchema(schema: JsonObject | RawSchema): JsonObject {
  return schema instanceof RawSchema ? schema.toJSON() : schema;
}
