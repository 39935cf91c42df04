import type { Usage } from "../script.ts";
import { type Frame, type StreamFormat, sortedJson } from "../wire/frames.ts";

/** Mantle names no events, and ends a stream without `[DONE]`. */
export function sseFrame(event: object): Frame {
  return { bytes: Buffer.from(`data: ${sortedJson(event)}\n\n`) };
}

export const SSE: StreamFormat = {
  contentType: "text/event-stream",
  exception(failure) {
    const error = failure.toOpenAiError();
    return sseFrame({ ...error, type: "error", error }).bytes;
  },
};

/** OpenAI's input count includes cached tokens, where Converse's leaves them out. */
export function promptTokens({ totalTokens, outputTokens }: Usage): number {
  return totalTokens - outputTokens;
}

export function unixSeconds(): number {
  return Math.floor(Date.now() / 1000);
}
