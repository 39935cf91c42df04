import type { Block, Tool } from "../../src/simulator/converse-request.ts";
import { countBlockTokens, type Model } from "../../src/simulator/index.ts";
import type { Prompt, Turn } from "../clients/client.ts";
import type { PromptBlock } from "./optimum.ts";

function turnBlocks(turn: Turn): Block[] {
  if (turn.role === "tool") return [{ toolResult: { toolUseId: turn.id, content: [{ text: turn.text }] } }];
  const text = turn.text ? [{ text: turn.text }] : [];
  if (turn.role === "system") return text;
  if (turn.role === "user") {
    return [...(turn.images ?? []).map((bytes): Block => ({ image: { format: "png", source: { bytes } } })), ...text];
  }
  return [
    ...(turn.reasoning ? [{ reasoningContent: { reasoningText: { text: turn.reasoning } } }] : []),
    ...text,
    ...turn.calls.map(({ id, name, input }) => ({ toolUse: { toolUseId: id, name, input } })),
  ];
}

/**
 * The client's prompt as Bedrock would cache it. It owes nothing to the gateway's translation, so whatever that
 * reorders or adds counts against the gateway.
 */
export function blocksOf({ tools = [], system, turns }: Prompt, model: Model): PromptBlock[] {
  const blocks: (Block & Tool)[] = [
    ...tools.map(({ parameters, ...tool }) => ({ toolSpec: { ...tool, inputSchema: { json: parameters } } })),
    ...(system ? [{ text: system }] : []),
    ...turns.flatMap(turnBlocks),
  ];
  return blocks.map((block) => ({
    identity: Bun.hash(JSON.stringify(block)),
    tokens: countBlockTokens(block),
    endsPrefix:
      !block.reasoningContent && !(model.cache === "nova" && (block.toolSpec || block.toolUse || block.toolResult)),
  }));
}
