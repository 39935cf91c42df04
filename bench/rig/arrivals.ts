export interface TimedChunk {
  bytes: Uint8Array;
  time: number;
}

/** When each delta had arrived whole. It stands as the same JSON string in Bedrock's frame and in a Chat event. */
export function arrivals(chunks: TimedChunk[], deltas: string[]): number[] {
  const stream = Buffer.concat(chunks.map(({ bytes }) => bytes));
  let [searched, received, chunk] = [0, 0, -1];
  return deltas.map((delta) => {
    const marker = Buffer.from(`:${JSON.stringify(delta)}`);
    const found = stream.indexOf(marker, searched);
    if (found < 0) throw new Error(`The delta ${JSON.stringify(delta)} did not arrive as one`);
    searched = found + marker.length;
    while (received < searched) received += (chunks[++chunk] as TimedChunk).bytes.length;
    return (chunks[chunk] as TimedChunk).time;
  });
}
