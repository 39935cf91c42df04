import { type TLiteral, type TUnion, Type } from "@sinclair/typebox";

/** One of a list of words. */
export function oneOf<const Word extends string>(words: readonly Word[], options?: object): TUnion<TLiteral<Word>[]> {
  return Type.Union(
    words.map((word) => Type.Literal(word)),
    options,
  ) as TUnion<TLiteral<Word>[]>;
}

export const Name = Type.String({ minLength: 1 });
export const Names = Type.Array(Name);
export const Word = Type.String({ minLength: 1, lowerCase: true });
export const Words = Type.Array(Word);
export const Count = Type.Integer({ minimum: 1 });
export const Table = Type.Record(Type.String(), Type.Unknown());
export const Region = Type.String({ pattern: "^[a-z0-9-]+$", lowerCase: true, expected: "a region such as us-west-2" });
