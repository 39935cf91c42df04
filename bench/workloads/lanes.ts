import { chat, completions } from "../clients/chat.ts";
import type { Client } from "../clients/client.ts";
import { messages } from "../clients/messages.ts";
import { responses } from "../clients/responses.ts";

/** A way through the gateway. The model decides which of Bedrock's operations is called. */
export interface Lane {
  client: Client;
  model: string;
  operation: RegExp;
}

export const CLAUDE = "us.anthropic.claude-sonnet-4-6";
export const NOVA = "us.amazon.nova-2-lite-v1:0";
const CONVERSE = /^converse/;

export const LANES = {
  chat: { client: chat, model: CLAUDE, operation: CONVERSE },
  responses: { client: responses, model: CLAUDE, operation: CONVERSE },
  "messages-invoke": { client: messages, model: CLAUDE, operation: /^invoke/ },
  "messages-converse": { client: messages, model: NOVA, operation: CONVERSE },
  completions: { client: completions, model: CLAUDE, operation: CONVERSE },
  "chat-mantle": { client: chat, model: "openai.gpt-oss-120b", operation: /^completions$/ },
  "responses-mantle": { client: responses, model: "openai.gpt-5.4", operation: /^responses$/ },
  "chat-over-responses": { client: chat, model: "openai.gpt-5.4", operation: /^responses$/ },
} satisfies Record<string, Lane>;

export type LaneName = keyof typeof LANES;
