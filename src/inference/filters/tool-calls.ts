import type { ReplySink } from "../../conversation/events.ts";
import type { ReplyRules } from "../../policy/translate.ts";

/** Restores the client's tool names. Converse cannot forbid parallel calls, so any after the first are withheld. */
export function toolCallFilter({ toolNames, singleToolCall }: ReplyRules, next: ReplySink): ReplySink {
  let calls = 0;
  let withholding = false;
  return (event) => {
    if (event.type === "start") {
      withholding = event.kind === "tool" && ++calls > 1 && singleToolCall === true;
      if (event.kind === "tool" && toolNames) event.name = toolNames.toClient(event.name);
    }
    if (!withholding || event.type === "finish" || event.type === "failure") next(event);
  };
}
