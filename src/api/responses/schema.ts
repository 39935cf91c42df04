import { type Static, Type } from "@sinclair/typebox";
import { AnyObject, maybe, oneOf } from "../../core/schema.ts";
import { BEDROCK_FIELDS } from "../shared/bedrock-fields.ts";
import {
  Anything,
  CacheControl,
  CallId,
  Flag,
  ItemId,
  Label,
  LongText,
  MAX_MESSAGES,
  MAX_TOOLS,
  Metadata,
  ModelName,
  Temperature,
  Text,
  TokenLimit,
  TopP,
} from "../shared/schema-parts.ts";

const TOOL_FIELDS = {
  type: maybe(Text),
  name: maybe(Label),
  description: maybe(LongText),
  parameters: maybe(AnyObject),
  format: maybe(AnyObject),
  strict: Flag,
  execution: maybe(Text),
  environment: Anything,
  cache_control: CacheControl,
};
const ToolSchema = Type.Object({
  ...TOOL_FIELDS,
  tools: maybe(Type.Array(Type.Object(TOOL_FIELDS), { maxItems: MAX_TOOLS })),
});
export const ToolsSchema = Type.Array(ToolSchema, { maxItems: MAX_TOOLS });
export type ResponsesTool = Static<typeof ToolSchema>;

/** One loose shape for all kinds of item. Fields whose type differs between kinds are checked where they are read. */
export const ItemSchema = Type.Object({
  type: maybe(Text),
  id: maybe(ItemId),
  role: maybe(Text),
  phase: maybe(Text),
  status: maybe(Text),
  call_id: maybe(CallId),
  name: maybe(Label),
  namespace: maybe(Label),
  encrypted_content: maybe(Text),
  content: Anything,
  summary: Anything,
  arguments: Anything,
  input: Anything,
  action: Anything,
  operation: Anything,
  output: Anything,
  tools: Anything,
  author: Anything,
  recipient: Anything,
});
export type Item = Static<typeof ItemSchema>;

const CHOSEN = { type: maybe(Text), name: maybe(Label), namespace: maybe(Label) };
const ChosenTool = Type.Object(CHOSEN);
export type ChosenTool = Static<typeof ChosenTool>;

export const ResponsesRequestSchema = Type.Object({
  model: ModelName,
  input: maybe(Type.Union([Type.Array(ItemSchema, { maxItems: MAX_MESSAGES }), LongText])),
  instructions: maybe(LongText),
  stream: Flag,
  store: Flag,
  previous_response_id: maybe(Text),
  max_output_tokens: TokenLimit,
  temperature: Temperature,
  top_p: TopP,
  tools: maybe(ToolsSchema),
  tool_choice: maybe(
    Type.Union([
      oneOf(["auto", "none", "required"]),
      Type.Object({
        ...CHOSEN,
        mode: maybe(oneOf(["auto", "required"])),
        tools: maybe(Type.Array(ChosenTool, { maxItems: MAX_TOOLS })),
      }),
    ]),
  ),
  parallel_tool_calls: Flag,
  max_tool_calls: maybe(Type.Integer({ minimum: 0 })),
  reasoning: maybe(Type.Object({ effort: maybe(Text), summary: maybe(Text) })),
  text: maybe(
    Type.Object({
      verbosity: maybe(Text),
      format: maybe(
        Type.Object({
          type: oneOf(["text", "json_object", "json_schema"]),
          name: maybe(Label),
          description: maybe(Text),
          schema: maybe(AnyObject),
          strict: Flag,
        }),
      ),
    }),
  ),
  metadata: Metadata,
  truncation: maybe(oneOf(["auto", "disabled"])),
  prompt_cache_key: maybe(Text),
  prompt_cache_retention: maybe(Text),
  safety_identifier: maybe(Text),
  top_logprobs: maybe(Type.Integer()),
  include: Anything,
  background: Flag,
  generate: Flag,
  conversation: maybe(Type.Union([Text, Type.Object({ id: Text })])),
  prompt: Anything,
  ...BEDROCK_FIELDS,
});
export type ResponsesRequest = Static<typeof ResponsesRequestSchema>;
