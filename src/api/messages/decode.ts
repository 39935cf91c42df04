import type {
  Block,
  CachingRequest,
  Conversation,
  Message,
  Tool,
  ToolChoice,
} from "../../conversation/conversation.ts";
import { isBuiltIn, markerOf } from "../../conversation/conversation.ts";
import { effortOf, reasoningFromThinking } from "../../conversation/policy/reasoning.ts";
import type { SearchOffer, Web } from "../../conversation/web.ts";
import { badRequest, unsupported } from "../../core/errors.ts";
import { checked } from "../../core/schema.ts";
import { isText } from "../../json/raw-text.ts";
import type { AnthropicBlock } from "../shared/anthropic-blocks.ts";
import { decodeCheckedBlock, toolAvailable } from "../shared/anthropic-blocks.ts";
import { decodeBedrockFields } from "../shared/bedrock-fields.ts";
import { betasIn, MAX_TOOLS, topKOf } from "../shared/schema-parts.ts";
import type { AnthropicTool, Content, MessagesRequest } from "./schema.ts";
import { ToolSchema } from "./schema.ts";
import { isSearchBlock, withoutWebParts } from "./search-blocks.ts";

const USUAL_TOOL_KEYS = new Set(["name", "description", "input_schema", "strict", "cache_control"]);

export function decodeMessagesRequest(body: MessagesRequest, headers: Headers): Conversation {
  if (body.mcp_servers?.length) throw unsupported("mcp_servers", "Bedrock does not connect to MCP servers");
  const { caching, options, modelFields } = decodeBedrockFields(body);
  const content = new ContentDecoder();
  const lastUserTurn = body.messages.findLastIndex(({ role }) => role === "user");
  const messages = body.messages.map(({ role, content: given, clear_at }, index): Message => {
    const blocks = content.decode(given, role, `messages[${index}].content`);
    return { role, content: clear_at === "next_user_message" && index < lastUserTurn ? [] : blocks };
  });
  const system = content.decode(body.system, "system", "system");
  const toolChoice = decodeToolChoice(body.tool_choice);
  const format = body.output_config?.format ?? body.output_format;
  // Bedrock takes one effort a request, so the latest that a turn set is the one.
  const effort = (body.messages.findLast(({ output_config }) => output_config?.effort) ?? body).output_config?.effort;
  const betas = [
    ...betasIn(headers.get("anthropic-beta"), "anthropic-beta"),
    ...betasIn(body.anthropic_beta, "anthropic_beta"),
  ];
  const tools = decodeTools(content.withAddedTools(body.tools ?? []), messages, toolChoice);
  const offer = searchOffer(tools, toolChoice);
  return {
    system,
    messages,
    compacted: content.hasCompaction ? sinceCompaction(messages) : undefined,
    tools,
    toolChoice,
    parallelToolCalls: body.tool_choice?.disable_parallel_tool_use ? false : undefined,
    stream: body.stream ?? false,
    // 0 only fills the cache. Converse takes no less than 1, and InvokeModel is not known to.
    maxTokens: body.max_tokens === 0 ? 1 : (body.max_tokens ?? undefined),
    temperature: body.temperature ?? undefined,
    topP: body.top_p ?? undefined,
    topK: topKOf(body),
    stop: body.stop_sequences ?? undefined,
    reasoning: reasoningFromThinking(body.thinking, effort),
    outputEffort: effortOf(effort),
    jsonOutput: format ? { schema: format.schema } : undefined,
    caching: caching ?? automaticCaching(body),
    options,
    modelFields,
    web: (offer ?? content.searches) && { offer, past: content.searches },
    origin: {
      api: "messages",
      fields: body,
      contextEdits: body.context_management?.edits ?? [],
      betas,
    },
  };
}

/** Turns content into blocks, and gathers the changes that it makes to the tools, which Bedrock cannot apply. */
class ContentDecoder {
  hasCompaction = false;
  searches: Web["past"];
  /** By name: a definition that arrived in the conversation, or nothing for one that is in `tools`. */
  readonly #added = new Map<string | null | undefined, AnthropicTool | undefined>();

  decode(content: Content | undefined, role: string, param: string): Block[] {
    if (isText(content)) return [{ text: content }];
    return content?.map((block, index) => this.#block(block, role, `${param}[${index}]`)) ?? [];
  }

  withAddedTools(declared: AnthropicTool[]): AnthropicTool[] {
    if (this.#added.size === 0) return declared;
    const tools = new Map(declared.map((tool) => [tool.name, tool]));
    for (const [name, definition] of this.#added) {
      const tool = definition ?? tools.get(name);
      if (tool) tools.set(name, { ...tool, defer_loading: undefined });
    }
    if (tools.size > MAX_TOOLS) throw badRequest("tools", `must have at most ${MAX_TOOLS} items`);
    return [...tools.values()];
  }

  #block(block: AnthropicBlock, role: string, param: string): Block {
    const { type, tool, cache_control } = block;
    const said = (text: string): Block => decodeCheckedBlock({ type: "text", text, cache_control }, param);
    if (type === "tool_use" && role !== "assistant")
      throw badRequest(`${param}.type`, "tool_use belongs in an assistant turn");
    if (type === "tool_removal") return said(`The tool ${tool?.name} is no longer available.`);
    if (type === "tool_addition") {
      const definition = tool?.definition
        ? checked(ToolSchema, tool.definition, `${param}.tool.definition`)
        : undefined;
      const name = definition?.name ?? tool?.name;
      this.#added.set(name, definition ?? this.#added.get(name));
      return said(toolAvailable(name));
    }
    this.hasCompaction ||= type === "compaction";
    const decoded = withoutWebParts(decodeCheckedBlock(block, param));
    if (role === "assistant" && isSearchBlock(block)) {
      this.searches ??= new Map();
      this.searches.set(decoded, block);
    }
    return decoded.reasoningContent && role !== "assistant" ? said("") : decoded;
  }
}

/** A compaction block stands for all that came before it, which clients go on sending. */
function sinceCompaction(messages: Message[]): Message[] | undefined {
  const isSummary = ({ original, text }: Block): boolean => original?.type === "compaction" && Boolean(text);
  const turn = messages.findLastIndex(({ role, content }) => role === "assistant" && content.some(isSummary));
  const content = messages[turn]?.content;
  if (!content) return undefined;
  const at = content.findLastIndex(isSummary);
  return [
    { role: "user", content: content.slice(at, at + 1) },
    { role: "assistant", content: content.slice(at + 1) },
    ...messages.slice(turn + 1),
  ];
}

/** Without Anthropic's format, a deferred tool is offered once it is named, or at once if only a search could find it. */
function decodeTools(given: AnthropicTool[], messages: Message[], choice: ToolChoice | undefined): Tool[] {
  const isSearch = ({ type }: AnthropicTool): boolean => type?.startsWith("tool_search_tool") === true;
  const named =
    given.some((tool) => tool.defer_loading) && !given.some(isSearch) ? namedTools(messages, choice) : undefined;
  return given.map((original, index) => {
    const { name, description, input_schema, strict, cache_control } = original;
    const inputSchema = { json: input_schema ?? {} };
    const tool: Tool = {
      toolSpec: { name: name ?? "", description: description ?? undefined, inputSchema, strict: strict ?? undefined },
    };
    if (isBuiltIn(original)) {
      const problem = `${original.type.slice(0, 64)} is not a tool that Bedrock offers for this model and request`;
      tool.unsupported = { param: `tools[${index}].type`, problem };
    } else if (!name) throw badRequest(`tools[${index}].name`, "is required");
    for (const key in original) if (!USUAL_TOOL_KEYS.has(key)) tool.original = original;
    if (isSearch(original) || (original.defer_loading && named && !named.has(name))) tool.isHidden = true;
    if (cache_control) tool.cache = markerOf(cache_control);
    return tool;
  });
}

/** While search is off, the stand-in is refused like any other tool that Bedrock lacks. */
function searchOffer(tools: Tool[], choice: ToolChoice | undefined): SearchOffer | undefined {
  const at = tools.findIndex(({ original }) => isBuiltIn(original) && original.type.startsWith("web_search_"));
  const standIn = tools[at];
  if (!standIn?.original) return undefined;
  const isChosen = typeof choice === "object" && choice.name === standIn.toolSpec?.name;
  return { settings: standIn.original, param: `tools[${at}]`, echo: "results", standIn, isChosen };
}

function namedTools(messages: Message[], choice: ToolChoice | undefined): Set<unknown> {
  const blocks = messages.flatMap(({ content }) =>
    content.flatMap((block) => [block, ...(block.toolResult?.content ?? [])]),
  );
  const named = new Set<unknown>(blocks.map(({ toolUse, original }) => toolUse?.name ?? original?.tool_name));
  return typeof choice === "object" ? named.add(choice.name) : named;
}

/** A `cache_control` at the top of a request leaves the places to the server. */
function automaticCaching({ cache_control: control }: MessagesRequest): CachingRequest | undefined {
  if (!control) return undefined;
  const marker = markerOf(control);
  return { system: true, messages: true, ttl: marker === "auto" ? undefined : marker };
}

function decodeToolChoice(choice: MessagesRequest["tool_choice"]): ToolChoice | undefined {
  if (choice?.type !== "tool") return choice?.type === "any" ? "required" : choice?.type;
  if (!choice.name) throw badRequest("tool_choice.name", "is required");
  return { name: choice.name };
}
