import type { Block, ConverseRequest, Tool } from "./converse-request.ts";

const MEDIA_TOKENS = 1000;

/** Four ASCII characters make a token, and so does one CJK character, which UTF-8 gives two extra bytes. */
export function countTokens(text: string): number {
  const wide = (Buffer.byteLength(text) - text.length) / 2;
  return Math.ceil((text.length - wide) / 4 + wide);
}

/** Counts one Converse tool, system block or content block. */
export function countBlockTokens(block: Block & Tool): number {
  if (block.cachePoint) return 0;
  if (block.text !== undefined) return countTokens(block.text);
  if (block.toolResult) return sumTokens(block.toolResult.content) + countTokens(block.toolResult.toolUseId);
  if (block.reasoningContent?.reasoningText) return countTokens(block.reasoningContent.reasoningText.text);
  const source = (block.image ?? block.video ?? block.audio ?? block.document)?.source;
  return source?.bytes || source?.s3Location ? MEDIA_TOKENS : countTokens(JSON.stringify(block));
}

/** The blocks of a prompt in the order in which Bedrock caches them. */
export function promptBlocks({ toolConfig, system = [], messages }: ConverseRequest): (Block & Tool)[] {
  return [...(toolConfig?.tools ?? []), ...system, ...messages.flatMap(({ content }) => content)];
}

export function countPromptTokens(request: ConverseRequest): number {
  return sumTokens(promptBlocks(request));
}

function sumTokens(blocks: (Block & Tool)[]): number {
  return blocks.reduce((sum, block) => sum + countBlockTokens(block), 0);
}
