import { unescape as unescapeUri } from "node:querystring";
import type { JsonObject } from "./json.ts";
import { isObject } from "./json.ts";

/** For a schema without an `$id`. It is never fetched. */
const DEFAULT_BASE = "schema:/root";
/** Each id and anchor below a base holds a copy of it. No `$ref` may be long enough to name a longer one. */
const MAX_BASE_CHARS = 1024;
/** Their values are data, in which `$id` and `$anchor` mean nothing. */
const DATA = new Set(["const", "enum", "default", "examples"]);
/** Their keys are names, not keywords. */
const TABLES = new Set(["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"]);

/** Finds what a reference means within one schema: by pointer, by anchor, or through an `$id`. */
export class References {
  /** By URI, with an anchor as its fragment. */
  readonly #named = new Map<string, JsonObject>();
  readonly #bases = new Map<JsonObject, string>();
  readonly #idKeyword: string;

  constructor(private readonly root: JsonObject) {
    this.#idKeyword = typeof root.$schema === "string" && root.$schema.includes("draft-04") ? "id" : "$id";
    this.#named.set(DEFAULT_BASE, root);
    this.#index(root, DEFAULT_BASE);
  }

  /** Undefined for one that leads nowhere, or to another document. */
  follow(reference: string, from: JsonObject): unknown {
    // Generators give a part an `$id` and still write its references from the root.
    return this.#find(reference, from) ?? this.#find(reference, this.root);
  }

  #find(reference: string, from: JsonObject): unknown {
    const [uri, fragment] = resolve(reference, this.#bases.get(from) ?? DEFAULT_BASE);
    if (fragment && !fragment.startsWith("/")) return this.#named.get(`${uri}#${fragment}`);
    let at: unknown = this.#named.get(uri);
    for (const step of fragment.split("/").slice(1)) at = childOf(at, keyOf(step));
    return at;
  }

  #index(schema: unknown, outerBase: string): void {
    if (Array.isArray(schema)) for (const one of schema) this.#index(one, outerBase);
    if (!isObject(schema)) return;
    const id = schema[this.#idKeyword];
    // Before draft 2019-09, an anchor was the fragment of an id.
    const [uri, idAnchor] = typeof id === "string" ? resolve(id, outerBase) : [outerBase];
    const base = uri.length > MAX_BASE_CHARS ? outerBase : uri;
    this.#bases.set(schema, base);
    this.#named.getOrInsert(base, schema);
    for (const anchor of [idAnchor, schema.$anchor, schema.$dynamicAnchor])
      if (anchor && typeof anchor === "string") this.#named.getOrInsert(`${base}#${anchor}`, schema);
    for (const [key, value] of Object.entries(schema))
      if (!DATA.has(key)) this.#index(TABLES.has(key) && isObject(value) ? Object.values(value) : value, base);
  }
}

function resolve(reference: string, base: string): [uri: string, fragment: string] {
  const [path = ""] = reference.split("#", 1);
  return [path ? (URL.parse(path, base)?.href ?? path) : base, unescapeUri(reference.slice(path.length + 1))];
}

function keyOf(step: string): string {
  return step.replaceAll("~1", "/").replaceAll("~0", "~");
}

function childOf(holder: unknown, key: string): unknown {
  return typeof holder === "object" && holder && Object.hasOwn(holder, key) ? (holder as JsonObject)[key] : undefined;
}

/**
 * A pointer into `root`, for a copy of it in which keys were renamed. `rename` is told the keyword of the table that a
 * key names an entry of, if it is no keyword itself. A new key must need no escape.
 */
export function mapPointer(
  reference: string,
  root: JsonObject,
  rename: (key: string, holder: JsonObject, table: string | undefined) => string,
): string {
  if (!reference.startsWith("#/")) return reference;
  let at: unknown = root;
  let table: string | undefined;
  const steps = reference.slice(2).split("/");
  const renamed = steps.map((step) => {
    const key = keyOf(unescapeUri(step));
    const newKey = isObject(at) ? rename(key, at, table) : key;
    table = !table && TABLES.has(key) ? key : undefined;
    at = childOf(at, key);
    return newKey === key ? step : newKey;
  });
  return `#/${renamed.join("/")}`;
}

/** What stands beside a reference adds to its target. */
export function merged(target: JsonObject, own: JsonObject): JsonObject {
  const schema = { ...target, ...own };
  if (isObject(target.properties) && isObject(own.properties))
    schema.properties = { ...target.properties, ...own.properties };
  if (Array.isArray(target.required) && Array.isArray(own.required))
    schema.required = [...new Set([...target.required, ...own.required])];
  return schema;
}
