import type { JsonObject } from "../../json/json.ts";
import { isObject } from "../../json/json.ts";
import { fromOlderDraft } from "../../json/schema-drafts.ts";
import { isSchema, keywordsOf, mapValues, TYPES } from "../../json/schema-keywords.ts";
import { References } from "../../json/schema-references.ts";

export type Matcher = (text: string) => boolean;

const ONE_SCHEMA = keywordsOf("schema");
const SCHEMA_LISTS = keywordsOf("schemas");
const SCHEMA_TABLES = keywordsOf("properties", "dependents");
const NUMBERS = keywordsOf("number", "count");
/** The dynamic kind differs from `$ref` only where one schema with an `$id` extends another. */
const REFERENCES = keywordsOf("reference");

/**
 * Restates a schema, in any of the dialects that clients write, as draft 2020-12. Only well-formed keywords are
 * copied, so a malformed one spoils no other, and no regular expression of the client's reaches the validator.
 */
export class SchemaRestater {
  /** The validator's hook for formats runs the patterns. */
  readonly formats: Record<string, Matcher> = {};
  #formatCount = 0;
  /** What references lead to, each with its name in the new `$defs`. */
  readonly #targets = new Map<unknown, number>();
  #references: References | undefined;
  #answerKeys: string[] | undefined;

  constructor(
    private readonly root: JsonObject,
    private readonly answer: unknown,
    private readonly matcherOf: (pattern: unknown) => Matcher | undefined,
  ) {}

  restate(): JsonObject {
    const $defs: JsonObject = {};
    const schema = { ...this.#referenceTo(this.root), $defs };
    // The loop also meets the targets that are added while it runs.
    for (const [target, name] of this.#targets) $defs[name] = this.#schema(target);
    return schema;
  }

  #schema(written: unknown): unknown {
    if (!isObject(written)) return written !== false;
    const given = fromOlderDraft(written);
    const schema = assertionsOf(given);
    for (const key of ONE_SCHEMA) if (isSchema(given[key])) schema[key] = this.#schema(given[key]);
    for (const key of SCHEMA_LISTS) {
      const list = given[key];
      if (Array.isArray(list) && list.length > 0) schema[key] = list.map((one) => this.#schema(one));
    }
    for (const key of SCHEMA_TABLES)
      if (isObject(given[key])) schema[key] = mapValues(given[key], (one) => this.#schema(one));
    if (isObject(given.patternProperties)) schema.patternProperties = this.#spellOutKeys(given.patternProperties);

    const matches = this.matcherOf(given.pattern);
    if (matches) {
      schema.format = `pattern-${this.#formatCount++}`;
      this.formats[schema.format as string] = matches;
    }
    const also = REFERENCES.flatMap((key) => this.#follow(given[key], written));
    if (also.length > 0) schema.allOf = also.concat((schema.allOf as JsonObject[] | undefined) ?? []);
    return schema;
  }

  #follow(reference: unknown, from: JsonObject): JsonObject[] {
    if (typeof reference !== "string") return [];
    this.#references ??= new References(this.root);
    const target = this.#references.follow(reference, from);
    return isSchema(target) ? [this.#referenceTo(target)] : [];
  }

  #referenceTo(target: unknown): JsonObject {
    return { $ref: `#/$defs/${this.#targets.getOrInsert(target, this.#targets.size)}` };
  }

  /** Replaces each pattern by the list of the answer's keys that it matches. */
  #spellOutKeys(byPattern: JsonObject): JsonObject {
    this.#answerKeys ??= [...keysIn(this.answer, new Set())];
    const spelt: JsonObject = {};
    for (const [at, [pattern, value]] of Object.entries(byPattern).entries()) {
      const matches = this.matcherOf(pattern);
      const keys = matches ? this.#answerKeys.filter(matches) : this.#answerKeys;
      // The repeat count keeps two patterns with the same keys apart.
      if (keys.length > 0)
        spelt[`^(?:${keys.map(RegExp.escape).join("|")})$|a{${at}}[]`] = matches ? this.#schema(value) : true;
    }
    return spelt;
  }
}

/** The keywords that hold no schema. A `format` is left out, since it only describes a value. */
function assertionsOf(given: JsonObject): JsonObject {
  const schema: JsonObject = {};
  for (const key of NUMBERS) if (typeof given[key] === "number") schema[key] = given[key];
  if (typeof given.multipleOf === "number" && given.multipleOf > 0) schema.multipleOf = given.multipleOf;
  if (given.uniqueItems === true) schema.uniqueItems = true;
  if ("const" in given) schema.const = given.const;
  if (given.required) schema.required = namesIn(given.required);
  if (isObject(given.dependentRequired)) schema.dependentRequired = mapValues(given.dependentRequired, namesIn);

  const types = given.type ? [given.type].flat() : [];
  if (types.length > 0 && types.every((type) => TYPES.has(type))) schema.type = types;
  // OpenAI writes an optional enum with null among its types, but not among its values.
  if (Array.isArray(given.enum)) schema.enum = types.includes("null") ? [...given.enum, null] : given.enum;
  return schema;
}

function namesIn(list: unknown): string[] {
  return Array.isArray(list) ? list.filter((name) => typeof name === "string") : [];
}

function keysIn(value: unknown, keys: Set<string>): Set<string> {
  if (isObject(value)) for (const key in value) keys.add(key);
  if (typeof value === "object" && value) for (const child of Object.values(value)) keysIn(child, keys);
  return keys;
}
