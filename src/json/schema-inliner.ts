import { isObject, type JsonObject } from "./json.ts";
import { KINDS, mapSubschemas, withRemark } from "./schema-keywords.ts";
import { merged, References } from "./schema-references.ts";

/** References nest, so a few lines can stand for gigabytes. These bound what inlining adds, in characters of JSON. */
const GROWTH_FACTOR = 10;
const LEAST_GROWTH = 16_000;
const MAX_GROWTH_PER_REQUEST = 200_000;
/** How many references deep to go. The first that fits is taken, so that a schema is cut evenly. */
const DEPTHS = [16, 8, 4, 2, 1, 0];

/** Replaces the references in one request's schemas by what they lead to, and removes the tables of definitions. */
export class Inliner {
  #left = MAX_GROWTH_PER_REQUEST;

  inline(root: JsonObject): JsonObject {
    const references = new References(root);
    const size = JSON.stringify(root).length;
    const growth = Math.min(this.#left, Math.max(LEAST_GROWTH, GROWTH_FACTOR * size));
    const sizes = new Map<unknown, number>();
    for (let at = 0; ; at++) {
      const expansion = new Expansion(references, sizes, DEPTHS[at] as number, size + growth);
      const schema = expansion.ofRoot(root);
      if (expansion.added > size + growth) continue;
      // A schema that did not fit took the time of its whole allowance.
      this.#left -= at > 0 ? growth : Math.max(0, expansion.added - size);
      return schema;
    }
  }
}

class Expansion {
  added = 0;
  readonly #open = new Set<unknown>();
  /** The root's keys that pointers lead through, such as OpenAPI's `components`. */
  readonly #tables = new Set<string>();

  constructor(
    private readonly references: References,
    private readonly sizes: Map<unknown, number>,
    private readonly maxDepth: number,
    private readonly maxAdded: number,
  ) {}

  ofRoot(root: JsonObject): JsonObject {
    this.#open.add(root);
    const schema = this.#expand(root) as JsonObject;
    for (const key of this.#tables) if (!KINDS.has(key)) delete schema[key];
    return schema;
  }

  readonly #expand = (given: unknown): unknown => {
    if (!isObject(given)) return given;
    const { $ref, $dynamicRef, $defs, definitions, $id, $anchor, $dynamicAnchor, ...rest } = given;
    const own = mapSubschemas(rest, this.#expand);
    const reference = $ref ?? $dynamicRef;
    if (typeof reference !== "string") return own;
    if (reference.startsWith("#/")) this.#tables.add(reference.split("/", 2)[1] as string);
    const target = this.references.follow(reference, given);
    if (!isObject(target)) return typeof target === "boolean" ? target && own : outline(own, reference);
    if (this.#open.has(target)) return outline(own, reference, target, "Nests again, with the same fields");
    if (this.#open.size > this.maxDepth || this.added > this.maxAdded) return outline(own, reference, target);
    this.added += this.sizes.getOrInsertComputed(target, () => JSON.stringify(target).length);
    this.#open.add(target);
    const inlined = this.#expand(target);
    this.#open.delete(target);
    return isObject(inlined) ? merged(inlined, own) : inlined;
  };
}

/** Stands for a reference that is not followed. */
function outline(
  own: JsonObject,
  reference: string,
  target?: JsonObject,
  remark = "Its shape is not shown",
): JsonObject {
  const typed =
    typeof target?.type === "string" && target.type.length <= "boolean".length ? { type: target.type, ...own } : own;
  return withRemark(typed, `${remark}: ${reference === "#" ? "the whole input" : reference.split("/").at(-1)}.`);
}
