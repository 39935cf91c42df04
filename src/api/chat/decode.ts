import type { Conversation, JsonOutput, Tool, ToolChoice } from "../../conversation/conversation.ts";
import { effortOf } from "../../conversation/policy/reasoning.ts";
import type { Web } from "../../conversation/web.ts";
import { badRequest, unsupported } from "../../core/errors.ts";
import type { JsonObject } from "../../json/json.ts";
import { decodeBedrockFields, markCache } from "../shared/bedrock-fields.ts";
import { betasIn, topKOf } from "../shared/schema-parts.ts";
import { customToolSpec } from "../shared/tool-input.ts";
import { decodeMessages } from "./decode-messages.ts";
import type { ChatRequest, ChatTool } from "./schema.ts";

export function decodeChat(body: ChatRequest): Conversation {
  refuseUnsupported(body);
  if (!body.messages?.length) throw badRequest("messages", body.messages ? "must not be empty" : "is required");
  const { system, messages } = decodeMessages(body.messages);
  const { tools, toolChoice } = decodeTools(body);
  const { caching, options, modelFields } = decodeBedrockFields(body, anthropicFields(body));
  const effort = effortOf(body.reasoning_effort ?? body.reasoning?.effort);
  const { seed, frequency_penalty, presence_penalty } = body;
  return {
    system,
    messages,
    tools,
    toolChoice,
    parallelToolCalls: usesFunctions(body) ? false : (body.parallel_tool_calls ?? undefined),
    stream: body.stream ?? false,
    maxTokens: body.max_completion_tokens ?? body.max_tokens ?? undefined,
    temperature: body.temperature ?? undefined,
    topP: body.top_p ?? undefined,
    topK: topKOf(body),
    stop: typeof body.stop === "string" ? [body.stop] : (body.stop ?? undefined),
    reasoning: effort ? { effort } : undefined,
    jsonOutput: decodeResponseFormat(body.response_format),
    caching,
    options,
    modelFields,
    web: body.web_search_options ? decodeSearch(body.web_search_options) : undefined,
    origin: {
      api: "chat",
      fields: {
        seed: seed ?? undefined,
        frequency_penalty: frequency_penalty ?? undefined,
        presence_penalty: presence_penalty ?? undefined,
      },
    },
  };
}

/** The form that came before `tools`, whose replies hold one `function_call`. */
export function usesFunctions(body: ChatRequest): boolean {
  return !body.tools?.length && Boolean(body.functions);
}

/** These would change the result, and Bedrock cannot honour them. */
function refuseUnsupported(body: ChatRequest): void {
  if (body.n && body.n > 1) throw unsupported("n", "Bedrock gives one choice a request; send several requests");
  if (body.logprobs) throw unsupported("logprobs", "Bedrock does not report log probabilities");
  if (body.top_logprobs) throw unsupported("top_logprobs", "Bedrock does not report log probabilities");
  if (body.logit_bias && Object.keys(body.logit_bias).length > 0)
    throw unsupported("logit_bias", "Bedrock cannot bias tokens");
  if (body.modalities?.some((modality) => modality !== "text"))
    throw unsupported("modalities", "only text can be generated");
}

function decodeSearch(settings: JsonObject): Web {
  const param = "web_search_options";
  const refusal = unsupported(param, "the gateway does not search the web unless ENABLE_WEB_SEARCH is set");
  return { offer: { settings, param, echo: "nothing", refusal } };
}

function anthropicFields({
  thinking,
  output_config,
  anthropic_beta,
}: ChatRequest): Record<string, unknown> | undefined {
  if (!thinking && !output_config && !anthropic_beta) return undefined;
  const fields = {
    thinking,
    output_config,
    anthropic_beta: anthropic_beta && betasIn(anthropic_beta, "anthropic_beta"),
  };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value));
}

function decodeResponseFormat(format: ChatRequest["response_format"]): JsonOutput | undefined {
  if (!format || format.type === "text") return undefined;
  if (format.type === "json_object") return {};
  if (!format.json_schema) throw badRequest("response_format.json_schema", "is required");
  const { name, description, schema } = format.json_schema;
  return { name: name ?? undefined, description: description ?? undefined, schema: schema ?? undefined };
}

export function decodeTools(body: ChatRequest): Pick<Conversation, "tools" | "toolChoice"> {
  const tools: Tool[] = [];
  const given: ChatTool[] = (body.tools?.length ? body.tools : body.functions) ?? [];
  given.forEach((tool, index) => {
    tools.push(decodeTool(tool, index));
    markCache(tools, tool.cache_control ?? tool.function?.cache_control);
  });
  const choice = body.tool_choice ?? body.function_call ?? undefined;
  if (typeof choice !== "object" || !choice.allowed_tools)
    return { tools, toolChoice: choice && decodeToolChoice(choice) };
  const allowed = new Set(choice.allowed_tools.tools.map((tool) => (tool.function ?? tool.custom ?? tool).name));
  return { tools: tools.filter(({ toolSpec }) => allowed.has(toolSpec?.name)), toolChoice: choice.allowed_tools.mode };
}

/** The name of a tool that takes free text. Anthropic's clients say "custom" for an ordinary one. */
export function customToolName(tool: ChatTool): string | undefined {
  return (tool.type === "custom" && !tool.input_schema && (tool.custom ?? tool).name) || undefined;
}

function decodeTool(tool: ChatTool, index: number): Tool {
  if (tool.systemTool) return { systemTool: { name: tool.systemTool.name } };
  if (tool.type && tool.type !== "function" && tool.type !== "custom") {
    throw unsupported(`tools[${index}].type`, "must be function or custom; the gateway runs no tools itself");
  }
  const { name, description, parameters, input_schema, format, strict } = tool.function ?? tool.custom ?? tool;
  if (!name) throw badRequest(`tools[${index}].function.name`, "is required");
  if (customToolName(tool)) return { toolSpec: customToolSpec(name, description ?? undefined, format ?? undefined) };
  const inputSchema = { json: parameters ?? input_schema ?? {} };
  return { toolSpec: { name, description: description ?? undefined, inputSchema, strict: strict ?? undefined } };
}

function decodeToolChoice(choice: NonNullable<ChatRequest["tool_choice"]>): ToolChoice {
  const name = typeof choice === "object" && (choice.function ?? choice.custom ?? choice).name;
  if (name) return { name };
  const mode = typeof choice === "object" ? choice.type : choice;
  if (mode === "auto" || mode === "none") return mode;
  if (mode === "required" || mode === "any") return "required";
  throw badRequest("tool_choice", "must name a tool, or be auto, none or required");
}
