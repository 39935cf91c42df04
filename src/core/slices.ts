import { setImmediate } from "node:timers/promises";
import { inTurns } from "./serially.ts";

/** Of rows that each take some microseconds, so a slice is done in a few milliseconds. */
export const SLICE_ROWS = 500;

const inTurn = inTurns();

/** Long jobs take turns, one slice between two rounds of I/O, so many at once hold up a request no more than one does. */
export function nextSlice(): Promise<void> {
  return inTurn(() => setImmediate());
}

export async function* slicesOf<Row>(rows: readonly Row[]): AsyncGenerator<Row[]> {
  for (let at = 0; at < rows.length; at += SLICE_ROWS) {
    await nextSlice();
    yield rows.slice(at, at + SLICE_ROWS);
  }
}

export async function mapInSlices<Row, Result>(
  rows: readonly Row[],
  convert: (row: Row, at: number) => Result,
): Promise<Result[]> {
  const results: Result[] = [];
  for await (const slice of slicesOf(rows)) for (const row of slice) results.push(convert(row, results.length));
  return results;
}
