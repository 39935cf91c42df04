import { toGrammar, withObjectRoot } from "../../conversation/json-schema.ts";
import { LEGAL_TOOL_NAME, type NativeContext } from "./context.ts";
import { isCustomTool, markerOf, type NativeTool } from "./request.ts";

const MAX_STRICT_TOOLS = 20;

/** A copy of each tool, with only the keys that the model takes. */
export function fitTools(tools: NativeTool[], context: NativeContext): NativeTool[] {
  const { allowlist, capabilities, markers } = context;
  let strictLeft = capabilities.has("strict_tools") ? MAX_STRICT_TOOLS : 0;
  const fitted = tools.map((tool): NativeTool => {
    const copy = isCustomTool(tool) ? fitCustomTool(tool, context) : fitBuiltInTool(tool, context);
    Object.assign(copy, allowlist.usedFields("tool_fields", tool));
    if (tool.defer_loading && !copy.defer_loading) context.needsConverse = "deferred tools";
    if (tool.strict && strictLeft > 0 && copy.input_schema && toGrammar(copy.input_schema)?.exact) {
      copy.strict = true;
      strictLeft--;
    }
    const marker = markerOf(tool);
    if (marker) markers.set(copy, marker);
    return copy;
  });
  if (new Set(tools.map(({ name }) => name)).size < tools.length) context.needsConverse = "a repeated tool name";
  if (tools.length > 0 && tools.every((tool) => tool.defer_loading)) context.needsConverse = "only deferred tools";
  return fitted;
}

function fitCustomTool({ name, description, input_schema }: NativeTool, context: NativeContext): NativeTool {
  const schema = withObjectRoot(input_schema ?? {});
  if (!schema || !LEGAL_TOOL_NAME.test(name ?? "")) context.needsConverse = "an illegal tool name or schema";
  return { name, description: description || undefined, input_schema: schema };
}

/** Each of Anthropic's own tools has settings of its own, so all but the keys that every tool shares are kept. */
function fitBuiltInTool(tool: NativeTool, context: NativeContext): NativeTool {
  if (!context.allowlist.use("tool_types", tool.type as string))
    context.needsConverse = "a kind of tool that InvokeModel does not take";
  return Object.fromEntries(
    Object.entries(tool).filter(([key, value]) => value !== null && !SHARED_KEYS.includes(key)),
  );
}

const SHARED_KEYS = [
  "cache_control",
  "strict",
  "defer_loading",
  "input_examples",
  "eager_input_streaming",
  "allowed_callers",
];
