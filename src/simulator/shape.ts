import {
  type Static,
  type TLiteral,
  type TNull,
  type TObject,
  type TProperties,
  type TSchema,
  type TUnion,
  Type,
} from "@sinclair/typebox";
import { type TypeCheck, TypeCompiler, type ValueError, ValueErrorType } from "@sinclair/typebox/compiler";
import { refuse } from "./errors.ts";

export const Json = Type.Record(Type.String(), Type.Unknown());
export type Json = Static<typeof Json>;

export function isJsonObject(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function valueAt(root: unknown, keys: string[]): unknown {
  return keys.reduce((value, key) => (isJsonObject(value) ? value[key] : undefined), root);
}

export function nestedAt(keys: string[], value: unknown): Json {
  return keys.reduceRight((inner, key) => ({ [key]: inner }), value) as Json;
}

export function closed<T extends TProperties>(properties: T): TObject<T> {
  return Type.Object(properties, { additionalProperties: false });
}

export function optional<T extends TProperties>(properties: T) {
  return Type.Partial(Type.Object(properties)).properties;
}

/** OpenAI's clients send null for a field that is not set. */
export function nullable<T extends TProperties>(properties: T) {
  const orNull = Object.entries(properties).map(([name, schema]) => [name, Type.Union([schema, Type.Null()])]);
  return optional(Object.fromEntries(orNull) as { [Name in keyof T]: TUnion<[T[Name], TNull]> });
}

/** A Smithy union: an object with exactly one of these keys. */
export function oneKeyOf<T extends TProperties>(properties: T) {
  return Type.Object(optional(properties), { additionalProperties: false, minProperties: 1, maxProperties: 1 });
}

export function choice<const T extends (string | number)[]>(...values: T): TUnion<TLiteral<T[number]>[]> {
  const literals = values.map((value) => Type.Literal(value));
  return Type.Union(literals, { description: `[${values.join(", ")}]` }) as TUnion<TLiteral<T[number]>[]>;
}

/** Each layer of Bedrock words a shape error in its own way. */
type Wording = (error: ValueError, keys: string[]) => string;

export const serviceWording: Wording = ({ type, value, schema, message }, keys) => {
  if (type === ValueErrorType.ObjectAdditionalProperties) return extraneousKey(keys);
  const constraints: Partial<Record<ValueErrorType, string>> = {
    [ValueErrorType.ObjectRequiredProperty]: "not be null",
    [ValueErrorType.ObjectMinProperties]: "set exactly one key",
    [ValueErrorType.ObjectMaxProperties]: `have at most ${schema.maxProperties} keys`,
    [ValueErrorType.StringPattern]: `satisfy regular expression pattern: ${schema.pattern?.slice(1, -1)}`,
    [ValueErrorType.StringMinLength]: `have length greater than or equal to ${schema.minLength}`,
    [ValueErrorType.StringMaxLength]: `have length less than or equal to ${schema.maxLength}`,
    [ValueErrorType.ArrayMinItems]: `have length greater than or equal to ${schema.minItems}`,
    [ValueErrorType.ArrayMaxItems]: `have length less than or equal to ${schema.maxItems}`,
    [ValueErrorType.IntegerMinimum]: `have value greater than or equal to ${schema.minimum}`,
    [ValueErrorType.NumberMinimum]: `have value greater than or equal to ${schema.minimum}`,
    [ValueErrorType.NumberMaximum]: `have value less than or equal to ${schema.maximum}`,
    [ValueErrorType.Union]: `satisfy enum value set: ${schema.description}`,
  };
  const shown = (typeof value === "string" ? value : JSON.stringify(value ?? null)).slice(0, 200);
  return `1 validation error detected: Value '${shown}' at '${keys.join(".")}' failed to satisfy constraint: Member must ${constraints[type] ?? `be valid (${message})`}`;
};

export const fieldWording: Wording = ({ type, message }, keys) => {
  if (type === ValueErrorType.ObjectAdditionalProperties) return `${keys.join(".")}: Extra inputs are not permitted`;
  return `${keys.join(".")}: ${type === ValueErrorType.ObjectRequiredProperty ? "Field required" : message}`;
};

export const malformedWording: Wording = ({ type, message }, keys) =>
  type === ValueErrorType.ObjectAdditionalProperties ? extraneousKey(keys) : malformed(keys, message);

export function extraneousKey(keys: (string | number)[]): string {
  return malformed(keys.slice(0, -1), `extraneous key [${keys.at(-1)}] is not permitted`);
}

export function malformed(keys: (string | number)[], problem: string): string {
  return `Malformed input request: ${["#", ...keys].join("/")}: ${problem}, please reformat your input and try again.`;
}

const compiled = new WeakMap<TSchema, TypeCheck<TSchema>>();

export function checkShape<T extends TSchema>(schema: T, value: unknown, wording: Wording, at = ""): Static<T> {
  const checker = compiled.get(schema) ?? TypeCompiler.Compile(schema);
  compiled.set(schema, checker);
  const error = checker.Check(value) ? undefined : checker.Errors(value).First();
  if (error) refuse(wording(error, [...at.split("."), ...error.path.split("/")].filter(Boolean)));
  return value as Static<T>;
}

export function parseBody(raw: string): unknown {
  const refuseLoneSurrogates = (key: string, value: unknown): unknown => {
    if (key.isWellFormed() && (typeof value !== "string" || value.isWellFormed())) return value;
    throw new SyntaxError("no low surrogate in string");
  };
  try {
    return JSON.parse(raw, /\\ud[89a-f]/i.test(raw) ? refuseLoneSurrogates : undefined);
  } catch (error) {
    return refuse(`The request body is not valid JSON: ${(error as Error).message}`);
  }
}
