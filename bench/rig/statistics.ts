/** Interpolates between the two nearest values. */
export function percentile(values: number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const rank = (sorted.length - 1) * share;
  const [below = Number.NaN, above = below] = sorted.slice(Math.floor(rank));
  return below + (above - below) * (rank % 1);
}

export const median = (values: number[]): number => percentile(values, 0.5);

/** Pairs the rounds, so that noise which slows both sides of one round cancels. */
export function medianRatio(over: number[], under: number[]): number {
  return median(over.map((value, round) => value / (under[round] as number)));
}

export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
