import { unescape as unescapeUri } from "node:querystring";
import { isObject, type JsonObject } from "./json.ts";
import { ADVANCED_PATTERN, describeConstraints } from "./schema-keywords.ts";
import { merged, References } from "./schema-references.ts";

const COMBINATORS = ["anyOf", "oneOf", "allOf"];
/** Such as `#/components/schemas/Page`. Deeper targets can lie inside one another, and each would be copied whole. */
const SHALLOW_POINTER = /^#(\/[^/]+){2,3}$/;

/** A schema with the target of its `$ref`, if it has one, in the reference's place. */
function dereference(schema: JsonObject, target: unknown): JsonObject {
  const { $ref, ...own } = schema;
  return isObject(target) ? merged(target, own) : schema;
}

/**
 * A tool's schema with a plain object at its root, as Bedrock demands; undefined if it describes something else.
 * The properties of a root combinator's branches are pooled, and the combinator moves into the description.
 */
export function withObjectRoot(given: JsonObject): JsonObject | undefined {
  if (hasPlainRoot(given)) return given;
  let references: References | undefined;
  const follow = (schema: JsonObject): unknown => {
    if (typeof schema.$ref !== "string" || !SHALLOW_POINTER.test(unescapeUri(schema.$ref))) return undefined;
    references ??= new References(given);
    return references.follow(schema.$ref, schema);
  };
  const { anyOf, oneOf, allOf, ...root } = dereference(given, follow(given));
  if (root.type && ![root.type].flat().includes("object")) return undefined;

  const combinators: JsonObject = { anyOf, oneOf, allOf };
  const variants = new Map<string, Map<string, unknown>>();
  const required = new Set(requiredOf(root));
  for (const keyword of COMBINATORS) {
    const listed = [combinators[keyword]].flat().filter(isObject);
    const byTarget = new Map(listed.map((one) => [follow(one) ?? one, one]));
    const branches = [...byTarget.values()].map((one) => dereference(one, follow(one)));
    const demands = Map.groupBy(branches.flatMap(requiredOf), (name) => name);
    for (const [name, times] of demands) if (keyword === "allOf" || times.length >= branches.length) required.add(name);
    for (const [name, schema] of branches.flatMap(propertiesOf)) {
      variants.set(name, (variants.get(name) ?? new Map()).set(JSON.stringify(schema), schema));
    }
  }
  const pooled = [...variants].map(([name, found]) => [
    name,
    found.size > 1 ? { anyOf: [...found.values()] } : [...found.values()][0],
  ]);
  const schema: JsonObject = {
    ...root,
    type: "object",
    properties: Object.fromEntries([...pooled, ...propertiesOf(root)]),
  };
  if (required.size > 0) schema.required = [...required];
  return anyOf || oneOf ? describeConstraints(schema, { anyOf, oneOf }) : schema;
}

function propertiesOf(schema: JsonObject): [string, unknown][] {
  return isObject(schema.properties) ? Object.entries(schema.properties) : [];
}

function requiredOf(schema: JsonObject): string[] {
  return Array.isArray(schema.required) ? schema.required.filter((name) => typeof name === "string") : [];
}

const OUTSIDE_GRAMMAR = new Set([
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
  ...["maxItems", "uniqueItems", "contains", "prefixItems", "minProperties", "maxProperties", "propertyNames"],
  ...["not", "if", "then", "else", "dependentRequired", "dependentSchemas"],
]);
const SCHEMA_TABLES = new Set(["properties", "$defs", "definitions"]);

function isOutsideGrammar(keyword: string, value: unknown): boolean {
  if (keyword === "pattern") return typeof value === "string" && ADVANCED_PATTERN.test(value);
  return OUTSIDE_GRAMMAR.has(keyword) || (keyword === "minItems" && value !== 0 && value !== 1);
}

/**
 * Reduces a schema to what Bedrock's constrained decoding takes. `exact` says that nothing had to change; undefined,
 * that it cannot be done: the schema is recursive, or an object may have keys that its own schema does not name.
 */
export function toGrammar(root: JsonObject): { schema: JsonObject; exact: boolean } | undefined {
  let exact = true;
  let possible = !isRecursive(root);

  function reduce(schema: unknown): unknown {
    if (Array.isArray(schema)) return schema.map(reduce);
    if (!isObject(schema)) return schema;
    const kept: [string, unknown][] = [];
    const moved: [string, unknown][] = [];
    for (const [key, value] of Object.entries(schema)) {
      if (isOutsideGrammar(key, value)) moved.push([key, value]);
      else if (SCHEMA_TABLES.has(key) && isObject(value)) {
        kept.push([key, Object.fromEntries(Object.entries(value).map(([name, child]) => [name, reduce(child)]))]);
      } else if (key === "items" || COMBINATORS.includes(key))
        kept.push([key === "oneOf" ? "anyOf" : key, reduce(value)]);
      else kept.push([key, value]);
    }
    const isOpen = describesObject(schema) && schema.additionalProperties !== false;
    if (isOpen) kept.push(["additionalProperties", false]);
    if (schema.patternProperties || (isOpen && (schema.additionalProperties || !schema.properties))) possible = false;
    if (sharesKeys(schema)) possible = false;
    if (isOpen || schema.oneOf || moved.length > 0) exact = false;
    const reduced = Object.fromEntries(kept);
    return moved.length > 0 ? describeConstraints(reduced, Object.fromEntries(moved)) : reduced;
  }

  const schema = reduce(root) as JsonObject;
  return possible ? { schema, exact } : undefined;
}

/** Whether one object's keys are named in several schemas. Closing each of them would forbid the others' keys. */
function sharesKeys({ properties, allOf, anyOf, oneOf }: JsonObject): boolean {
  const namesKeys = (branch: unknown): boolean => isObject(branch) && Boolean(branch.properties ?? branch.$ref);
  const together = [allOf].flat().filter(namesKeys).length;
  return together + Number(Boolean(properties)) + Number([anyOf, oneOf].flat().some(namesKeys)) > 1;
}

/** How many of a grammar's parameters are optional or have several types. A definition counts at each use. */
export function looseParameters(root: JsonObject): number {
  const byReference = new Map<unknown, number>();
  const count = (schema: unknown, isOptional = false): number => {
    if (!isObject(schema)) return Number(isOptional);
    const { $ref, type, items, anyOf, allOf } = schema;
    const required = new Set(requiredOf(schema));
    let sum = Number(isOptional || Array.isArray(type) || anyOf !== undefined);
    if ($ref) sum += byReference.getOrInsertComputed($ref, () => count(definitionOf($ref, root)));
    for (const [name, property] of propertiesOf(schema)) sum += count(property, !required.has(name));
    for (const part of [items, anyOf, allOf].flat()) sum += count(part);
    return sum;
  };
  return count(root);
}

/** A grammar is known to take only a plain reference to one of the root's own definitions. */
function definitionOf($ref: unknown, root: JsonObject): JsonObject | undefined {
  const [, section = "", name = ""] =
    (typeof $ref === "string" && /^#\/(\$defs|definitions)\/([^/]+)$/.exec($ref)) || [];
  const definitions = root[section];
  const target = isObject(definitions) && Object.hasOwn(definitions, name) && definitions[name];
  return isObject(target) ? target : undefined;
}

const REFERENCE = /"\$ref":"([^"]*)"/g;
const MAX_REFERENCE_CHAIN = 100;

/** A reference to anything but a definition counts too, since it cannot be shown to end. */
function isRecursive(root: JsonObject): boolean {
  const finished = new Set<string>();
  const loops = (schema: unknown, trail: string[]): boolean =>
    [...JSON.stringify(schema).matchAll(REFERENCE)].some(([, $ref = ""]) => {
      if (finished.has($ref)) return false;
      const target = definitionOf($ref, root);
      if (!target || trail.includes($ref) || trail.length > MAX_REFERENCE_CHAIN) return true;
      if (loops(target, [...trail, $ref])) return true;
      finished.add($ref);
      return false;
    });
  return loops(root, []);
}

/** Well above any schema that a model can follow, and low enough that rewriting or checking one is quick. */
const MAX_SCHEMA_VALUES = 100_000;
const MAX_SCHEMA_NAME_CHARS = 1024;

/** Which stated limit a schema is past, if any. */
export function oversize(schema: JsonObject): string | undefined {
  const pending: unknown[] = [schema];
  for (let values = 0; pending.length > 0; ) {
    const next = pending.pop();
    if (typeof next !== "object" || !next) continue;
    const entries = Array.isArray(next) ? undefined : Object.entries(next);
    values += (entries ?? (next as unknown[])).length;
    if (values > MAX_SCHEMA_VALUES) return `holds more than ${MAX_SCHEMA_VALUES} values`;
    if (
      entries?.some(
        ([key, value]) => (key === "$ref" && typeof value === "string" ? value : key).length > MAX_SCHEMA_NAME_CHARS,
      )
    )
      return `has a name or a $ref of more than ${MAX_SCHEMA_NAME_CHARS} characters`;
    for (const value of Object.values(next)) pending.push(value);
  }
  return undefined;
}

export function hasPlainRoot(schema: JsonObject): boolean {
  return schema.type === "object" && !schema.anyOf && !schema.oneOf && !schema.allOf && !schema.$ref;
}

/** What OpenAI's strict mode demands: every object forbids other keys, and requires all of its own. */
export function isClosed(schema: unknown): boolean {
  if (Array.isArray(schema)) return schema.every(isClosed);
  if (!isObject(schema)) return true;
  if (describesObject(schema)) {
    const required = new Set(requiredOf(schema));
    if (schema.additionalProperties !== false || propertiesOf(schema).some(([name]) => !required.has(name)))
      return false;
  }
  return Object.entries(schema).every(([key, value]) =>
    SCHEMA_TABLES.has(key) && isObject(value)
      ? Object.values(value).every(isClosed)
      : !(key === "items" || COMBINATORS.includes(key)) || isClosed(value),
  );
}

function describesObject({ type, properties }: JsonObject): boolean {
  return [type].flat().includes("object") || Boolean(properties);
}
