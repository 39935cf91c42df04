import type { TSchema } from "@sinclair/typebox";
import { type ValueError, ValueErrorType } from "@sinclair/typebox/errors";

export interface Mismatch {
  /** Such as `messages[2].content`. */
  path: string;
  problem: string;
}

/** Turns TypeBox's first error into a short message. It never quotes the value, which may be a secret or huge. */
export function explainMismatch(error: ValueError): Mismatch {
  const deeper = error.type === ValueErrorType.Union && closestVariantError(error);
  if (deeper) return explainMismatch(deeper);
  const path = error.path
    .slice(1, 200)
    .replace(/\/(\d+)(?=\/|$)/g, "[$1]")
    .replaceAll("/", ".");
  if (error.type === ValueErrorType.ObjectRequiredProperty) return { path, problem: "is required" };
  if (error.type === ValueErrorType.Union || error.schema.expected) {
    return { path, problem: `expected ${describe(error.schema)}` };
  }
  return { path, problem: error.message.replace(/^E/, "e") };
}

/** The error of the variant that the value was meant to be: one of its own JSON type, matching furthest. */
function closestVariantError(union: ValueError): ValueError | undefined {
  const type = Array.isArray(union.value) ? "array" : typeof union.value;
  return union.errors
    .map((variant) => variant.First())
    .filter((error) => error !== undefined)
    .filter((error) => error.path !== union.path || isRangeError(error, type))
    .sort((a, b) => b.path.length - a.path.length)[0];
}

function isRangeError({ schema }: ValueError, type: string): boolean {
  return !("const" in schema) && schema.type?.replace("integer", "number") === type;
}

function describe(schema: TSchema): string {
  if (schema.expected) return schema.expected;
  if (!schema.anyOf) return "const" in schema ? JSON.stringify(schema.const) : schema.type;
  const variants = (schema.anyOf as TSchema[]).filter((variant) => variant.type !== "null");
  return [...new Set(variants.map(describe))].join(" or ");
}
