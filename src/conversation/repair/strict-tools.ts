import type { JsonObject } from "../json.ts";
import { toGrammar } from "../json-schema.ts";
import type { RepairContext } from "./context.ts";

const MAX_STRICT_TOOLS = 20;

/** Decides, for each of a request's tools that asks for `strict`, whether Bedrock would take it. */
export function strictGranter({ capabilities, notes }: RepairContext): (schema: JsonObject) => boolean {
  let left = capabilities.has("strict_tools") ? MAX_STRICT_TOOLS : 0;
  return (schema) => {
    const isGranted = left > 0 && toGrammar(schema)?.exact === true;
    if (isGranted) left--;
    else notes.add("left out strict, which the model or the schema does not allow");
    return isGranted;
  };
}
