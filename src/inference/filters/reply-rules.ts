import type { ReplyReader } from "../../bedrock/reader.ts";
import type { ReplySink } from "../../conversation/events.ts";
import type { ReplyRules } from "../../policy/translate.ts";
import { JsonOutputFilter } from "./json-output.ts";
import { StopFilter } from "./stop-sequences.ts";
import { toolCallFilter } from "./tool-calls.ts";

/** Puts the filters that the rules call for between a reader and the sink. Most replies need none. */
export function readWithRules(
  rules: ReplyRules,
  sink: ReplySink,
  readInto: (sink: ReplySink) => ReplyReader,
): ReplyReader {
  const stops = rules.stops && new StopFilter(rules.stops, sink);
  let head = stops?.accept ?? sink;
  if (rules.toolNames || rules.singleToolCall) head = toolCallFilter(rules, head);
  if (rules.json) head = new JsonOutputFilter(rules.json.tool, head).accept;
  const reader = readInto(head);
  if (!stops) return reader;
  return {
    push(chunk: Buffer): void {
      reader.push(chunk);
      stops.finishIfStopped();
    },
    end: () => reader.end(),
  };
}
