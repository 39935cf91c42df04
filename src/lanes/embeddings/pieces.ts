import type { EmbeddingFormat } from "../../config/files/embeddings.ts";
import { splitsCharacter } from "../../json/strings.ts";

/** A part of the input at `index`, or all of it. */
export interface Piece {
  index: number;
  text: string;
}

/** No tokeniser averages so many characters a token on real text, so a longer one need not be tried whole. */
const MOST_CHARS_PER_TOKEN = 8;
/** For a model whose entry gives no limit. */
const LEAST_MAX_TOKENS = 512;

/** Cuts each text that is sure to be too long for the model. */
export function piecesOf(texts: string[], { max_characters, max_tokens }: EmbeddingFormat): Piece[] {
  const most = Math.min(
    max_characters ?? Number.POSITIVE_INFINITY,
    (max_tokens ?? Number.POSITIVE_INFINITY) * MOST_CHARS_PER_TOKEN,
  );
  return texts.flatMap((text, index) => (text.length > most ? split({ index, text }, most) : { index, text }));
}

/** No token is shorter than a byte, so a text of fewer bytes than the limit is not what the model refused. */
export function mayBeTooLong({ text }: Piece, { max_tokens = LEAST_MAX_TOKENS }: EmbeddingFormat): boolean {
  return Buffer.byteLength(text) > max_tokens - 4;
}

/** Pieces of about one size and at most `most` characters, which end between words where they can. */
export function split({ index, text }: Piece, most: number): Piece[] {
  const pieces: Piece[] = [];
  for (let start = 0; start < text.length; ) {
    const left = text.length - start;
    const size = Math.ceil(left / Math.ceil(left / most));
    let end = start + size;
    if (end < text.length) {
      const tail = Math.ceil(size / 8);
      const ending = text.slice(end - tail, end);
      const space = Math.max(ending.lastIndexOf(" "), ending.lastIndexOf("\n"));
      if (space >= 0) end -= tail - space - 1;
      else if (size > 1 && splitsCharacter(text, end)) end--;
    }
    pieces.push({ index, text: text.slice(start, end) });
    start = end;
  }
  return pieces;
}

/** The mean of the pieces' vectors, weighted by their lengths. */
export class MeanVector {
  #sum: Float64Array | undefined;
  #length = 0;

  constructor(private readonly wholeLength: number) {}

  /** Takes the JSON text of a vector. After the last piece, returns that of the mean, at unit length. */
  add(vector: Buffer, length: number): Buffer | undefined {
    const values: number[] = JSON.parse(vector.toString("latin1"));
    // Not every model's vectors have unit length.
    const weight = length / (Math.hypot(...values) || 1);
    this.#sum ??= new Float64Array(values.length);
    for (const [at, value] of values.entries()) (this.#sum[at] as number) += value * weight;
    this.#length += length;
    if (this.#length < this.wholeLength) return undefined;
    const norm = Math.hypot(...this.#sum) || 1;
    return Buffer.from(JSON.stringify(Array.from(this.#sum, (value) => Number((value / norm).toPrecision(9)))));
  }
}
