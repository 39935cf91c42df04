import { createParser } from "eventsource-parser";

export interface ToolCall {
  id: string;
  name: string;
  input: object;
}

/** Images are base64 PNGs. `reasoning` is what the model wrote, which a plain client does not send back. */
export type Turn =
  | { role: "user"; text: string; images?: string[] }
  | { role: "system"; text: string }
  | { role: "assistant"; text: string; calls: ToolCall[]; reasoning?: string }
  | { role: "tool"; id: string; text: string };

/** A request in no API's format, so that every API can be given the same work. */
export interface Prompt {
  system?: string;
  tools?: { name: string; description: string; parameters: object }[];
  turns: Turn[];
  stream: boolean;
  reasons?: boolean;
}

/** What a client makes of a reply. `complete` means that the reply claims to have succeeded. */
export interface Answer {
  text: string;
  reasoning: string;
  toolArguments: string;
  complete: boolean;
}

export interface Client {
  path: string;
  request(prompt: Prompt, model: string): object;
  read(body: string, streamed: boolean): Answer;
}

export const MAX_TOKENS = 4096;

export const emptyAnswer = (): Answer => ({ text: "", reasoning: "", toolArguments: "", complete: false });

export const pngUrl = (base64: string): string => `data:image/png;base64,${base64}`;

/** The JSON events of a stream, or the one JSON value of an unstreamed reply. */
export function jsonValues<Value>(body: string, streamed: boolean): Value[] {
  if (!streamed) return [JSON.parse(body)];
  const values: Value[] = [];
  createParser({ onEvent: ({ data }) => void (data === "[DONE]" || values.push(JSON.parse(data))) }).feed(body);
  return values;
}
