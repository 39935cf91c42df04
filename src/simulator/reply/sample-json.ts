import { isJsonObject, type Json, valueAt } from "../shape.ts";

const MAX_DEPTH = 8;
const FORMATTED: Json = {
  date: "2025-01-01",
  "date-time": "2025-01-01T00:00:00Z",
  email: "simulated@example.com",
  uri: "https://example.com/simulated",
  uuid: "00000000-0000-4000-8000-000000000000",
};

/** A small value that fits a JSON Schema: its required properties, or all of them if it requires none. */
export function sampleJson(schema: unknown, root: unknown = schema, depth = 0): unknown {
  if (!isJsonObject(schema) || depth > MAX_DEPTH) return null;
  const sample = (child: unknown): unknown => sampleJson(child, root, depth + 1);
  if (typeof schema.$ref === "string") return sample(valueAt(root, schema.$ref.split("/").slice(1)));
  if ("const" in schema) return schema.const;
  if (Array.isArray(schema.enum)) return schema.enum[0];
  const branches = schema.anyOf ?? schema.oneOf ?? schema.allOf;
  if (Array.isArray(branches) && !schema.properties) return sample(branches[0]);

  switch ([schema.type].flat()[0] ?? (schema.properties ? "object" : "string")) {
    case "object": {
      const required = Array.isArray(schema.required) ? schema.required.map(String) : [];
      const names = required.length > 0 ? required : Object.keys(schema.properties ?? {});
      return Object.fromEntries(names.map((name) => [name, sample(valueAt(schema.properties, [name]))]));
    }
    case "array": {
      const wanted = Math.max(Number(schema.minItems ?? 0), depth < MAX_DEPTH / 2 ? 1 : 0);
      return Array.from({ length: Math.min(wanted, Number(schema.maxItems ?? 100)) }, () => sample(schema.items));
    }
    case "integer":
    case "number": {
      const lowest = Number(schema.minimum ?? Number(schema.exclusiveMinimum ?? 0) + 1);
      return Math.min(lowest, Number(schema.maximum ?? lowest));
    }
    case "boolean":
      return true;
    case "null":
      return null;
    default: {
      const text = "simulated".padEnd(Math.min(Number(schema.minLength ?? 0), 10_000), "x");
      return FORMATTED[String(schema.format)] ?? text.slice(0, Number(schema.maxLength ?? text.length));
    }
  }
}
