import { isLongInteger, isObject, type JsonObject } from "./json.ts";

/** What a keyword's value is. The `outdated` keywords are those that draft 2020-12 no longer has. */
export type Kind =
  | ("schema" | "schemas" | "properties" | "definitions" | "patterns" | "dependents")
  | ("type" | "text" | "number" | "positive" | "count" | "flag" | "list" | "any")
  | ("names" | "name-lists" | "pattern" | "reference" | "uri" | "anchor" | "outdated");

const KEYWORDS: Record<Kind, string> = {
  schema:
    "items contains additionalProperties propertyNames unevaluatedItems unevaluatedProperties not if then else contentSchema",
  schemas: "anyOf oneOf allOf prefixItems",
  properties: "properties",
  definitions: "$defs definitions",
  patterns: "patternProperties",
  dependents: "dependentSchemas",
  type: "type",
  text: "description title format $schema $comment contentEncoding contentMediaType",
  number: "minimum maximum exclusiveMinimum exclusiveMaximum",
  positive: "multipleOf",
  count: "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties",
  flag: "uniqueItems deprecated readOnly writeOnly",
  list: "enum examples",
  any: "const default $vocabulary",
  names: "required",
  "name-lists": "dependentRequired",
  pattern: "pattern",
  reference: "$ref $dynamicRef",
  uri: "$id",
  anchor: "$anchor $dynamicAnchor",
  outdated: "id nullable dependencies additionalItems extends divisibleBy $recursiveRef $recursiveAnchor",
};

export const KINDS: ReadonlyMap<string, Kind> = new Map(
  Object.entries(KEYWORDS).flatMap(([kind, keywords]) => keywords.split(" ").map((one) => [one, kind as Kind])),
);

export function keywordsOf(...kinds: Kind[]): string[] {
  return kinds.flatMap((kind) => KEYWORDS[kind].split(" "));
}

export const TYPES: ReadonlySet<unknown> = new Set("null boolean object array number integer string".split(" "));
export const LEGAL_PROPERTY_NAME = /^[\w.-]{1,64}$/;
export const ANCHOR = /^[A-Za-z_][\w.-]*$/;
/** Unicode classes, lookarounds and backreferences, which the smaller regex engines lack. */
export const ADVANCED_PATTERN = /\\[pP]\{|\(\?<?[=!]|\\[1-9]|\\k</;

export function isSchema(value: unknown): value is JsonObject | boolean {
  return isObject(value) || typeof value === "boolean";
}

/** The things in a schema that one upstream or another refuses, as bits. */
export const Trait = {
  /** Draft 2020-12 forbids it. */
  malformed: 1,
  /** Draft 2020-12 allows it, and ignores what it meant. */
  outdated: 2,
  illegalName: 4,
  reference: 8,
  pattern: 16,
  advancedPattern: 32,
  foreignKeyword: 64,
} as const;

/** The traits of a schema, at any depth. Every tool of every request takes this walk, so it allocates nothing. */
export function traitsOf(schema: unknown): number {
  if (!isObject(schema)) return typeof schema === "boolean" ? 0 : Trait.malformed;
  let traits = 0;
  for (const keyword in schema) {
    const value = schema[keyword];
    // These two make up most of any schema.
    if (keyword === "description" ? typeof value === "string" : keyword === "type" && TYPES.has(value)) continue;
    const kind = KINDS.get(keyword);
    if (kind === undefined) traits |= Trait.foreignKeyword;
    else traits |= isWellFormed(kind, value) ? traitsWithin(kind, value) : Trait.malformed;
  }
  return traits;
}

function traitsWithin(kind: Kind, value: unknown): number {
  let traits = 0;
  const table = value as JsonObject;
  switch (kind) {
    case "properties":
      for (const name in table)
        traits |= traitsOf(table[name]) | (LEGAL_PROPERTY_NAME.test(name) ? 0 : Trait.illegalName);
      return traits;
    case "schema":
      return traitsOf(value);
    case "schemas":
      for (const one of value as unknown[]) traits |= traitsOf(one);
      return traits;
    case "definitions":
    case "dependents":
      for (const name in table) traits |= traitsOf(table[name]);
      return kind === "definitions" ? traits | Trait.reference : traits;
    case "patterns":
      for (const pattern in table) traits |= traitsOf(table[pattern]) | traitsWithin("pattern", pattern);
      return traits;
    case "pattern":
      return ADVANCED_PATTERN.test(value as string) ? Trait.pattern | Trait.advancedPattern : Trait.pattern;
    case "reference":
      return Trait.reference;
    case "outdated":
      return Trait.outdated;
    default:
      return 0;
  }
}

/** Whether draft 2020-12 takes a value for a keyword of this kind. The schemas inside it are not looked at. */
export function isWellFormed(kind: Kind, value: unknown): boolean {
  switch (kind) {
    case "properties":
    case "definitions":
    case "patterns":
    case "dependents":
      return isObject(value);
    case "names":
      return isSetOf(value, isString);
    case "schema":
      return isSchema(value);
    case "schemas":
      return Array.isArray(value) && value.length > 0;
    case "type":
      return TYPES.has(value) || (isSetOf(value, isType) && value.length > 0);
    case "text":
    case "pattern":
    case "reference":
      return typeof value === "string";
    case "number":
      return typeof value === "number" || isLongInteger(value);
    case "positive":
      return (typeof value === "number" && value > 0) || isLongInteger(value);
    case "count":
      return (Number.isInteger(value) && (value as number) >= 0) || isLongInteger(value);
    case "flag":
      return typeof value === "boolean";
    case "list":
      return Array.isArray(value);
    case "name-lists":
      return isObject(value) && Object.values(value).every((names) => isSetOf(names, isString));
    case "uri":
      return typeof value === "string" && !/#./.test(value);
    case "anchor":
      return typeof value === "string" && ANCHOR.test(value);
    default:
      return true;
  }
}

const isString = (value: unknown): boolean => typeof value === "string";
const isType = (value: unknown): boolean => TYPES.has(value);
/** Up to this length, searching a list for repeats costs less than building a set. */
const SHORT_LIST = 32;

function isSetOf(list: unknown, isMember: (value: unknown) => boolean): list is unknown[] {
  if (!Array.isArray(list)) return false;
  const isShort = list.length <= SHORT_LIST;
  for (let at = 0; at < list.length; at++)
    if (!isMember(list[at]) || (isShort && list.indexOf(list[at]) < at)) return false;
  return isShort || new Set(list).size === list.length;
}

function holdsTable(kind: Kind | undefined): boolean {
  return kind === "properties" || kind === "definitions" || kind === "patterns" || kind === "dependents";
}

export function mapValues(table: JsonObject, change: (value: unknown, key: string) => unknown): JsonObject {
  // The copy has each key as its own, so even `__proto__` is assigned as data.
  const copy = { ...table };
  for (const key in copy) copy[key] = change(copy[key], key);
  return copy;
}

/** A copy in which each schema directly below this one is changed. */
export function mapSubschemas(schema: JsonObject, change: (subschema: unknown) => unknown): JsonObject {
  const copy = { ...schema };
  for (const keyword in copy) {
    const value = copy[keyword];
    const kind = KINDS.get(keyword);
    if (kind === "schema") copy[keyword] = change(value);
    else if (kind === "schemas" && Array.isArray(value)) copy[keyword] = value.map((one) => change(one));
    else if (holdsTable(kind) && isObject(value)) copy[keyword] = mapValues(value, (one) => change(one));
  }
  return copy;
}

/** A copy in which every schema is changed, from the root down. */
export function rewrite(schema: JsonObject, change: (schema: JsonObject) => JsonObject): JsonObject {
  const below = (one: unknown): unknown => (isObject(one) ? mapSubschemas(change(one), below) : one);
  return below(schema) as JsonObject;
}

export function withRemark(schema: JsonObject, remark: string): JsonObject {
  const { description } = schema;
  return {
    ...schema,
    description: description && typeof description === "string" ? `${description}\n${remark}` : remark,
  };
}

/** Keeps constraints that the upstream would refuse where the model still reads them. */
export function describeConstraints(schema: JsonObject, constraints: JsonObject): JsonObject {
  return withRemark(schema, `Must satisfy: ${JSON.stringify(constraints)}`);
}

/** Takes the keywords that `isRefused` out of one schema, and shows them in its description. */
export function intoDescription(
  schema: JsonObject,
  isRefused: (keyword: string, value: unknown) => boolean,
  label = "Must satisfy",
): JsonObject {
  const { kept = [], moved } = Object.groupBy(Object.entries(schema), ([keyword, value]) =>
    isRefused(keyword, value) ? "moved" : "kept",
  );
  return moved
    ? withRemark(Object.fromEntries(kept), `${label}: ${JSON.stringify(Object.fromEntries(moved))}`)
    : schema;
}

/** Extensions such as `x-order` demand nothing, but may tell the model something. */
export function withoutForeignKeywords(root: JsonObject): JsonObject {
  return rewrite(root, (schema) => intoDescription(schema, (keyword) => !KINDS.has(keyword), "Notes"));
}

export function withoutPatterns(root: JsonObject, isRefused: (pattern: string) => boolean): JsonObject {
  return rewrite(root, (schema) => {
    const { pattern, patternProperties } = schema;
    const moved = typeof pattern === "string" && isRefused(pattern) ? ["pattern"] : [];
    // What is said of the other keys would now fall on those that the patterns allowed.
    if (isObject(patternProperties) && Object.keys(patternProperties).some(isRefused))
      moved.push("patternProperties", "additionalProperties", "unevaluatedProperties");
    return moved.length > 0 ? intoDescription(schema, (keyword) => moved.includes(keyword)) : schema;
  });
}
