import type { Call } from "../call.ts";
import { checkCachePoints, checkConverseCachePlacement } from "./cache-points.ts";
import { checkConverseAttachments, checkImages, checkMediaSupport } from "./media.ts";
import { checkClaudeParameters, checkConverseFields, checkTokenLimits } from "./parameters.ts";
import { checkConverseReasoningBlocks, checkEffort, checkReasoningSignatures, checkThinking } from "./reasoning.ts";
import { checkStructuredOutput, checkToolDefinitions } from "./tool-definitions.ts";
import { checkClaudeToolBlocks, checkConverseToolBlocks, checkToolPairs } from "./tool-history.ts";
import { checkClaudeTurns, checkConverseTurns } from "./turns.ts";

type Rule = (call: Call) => void;

const CONVERSE_RULES: Rule[] = [
  checkConverseTurns,
  checkConverseFields,
  checkConverseToolBlocks,
  checkConverseAttachments,
  checkConverseReasoningBlocks,
  checkConverseCachePlacement,
];
const SHARED_RULES: Rule[] = [
  checkToolDefinitions,
  checkToolPairs,
  checkMediaSupport,
  checkImages,
  checkCachePoints,
  checkStructuredOutput,
  checkEffort,
];
const CLAUDE_RULES: Rule[] = [
  checkClaudeTurns,
  checkClaudeToolBlocks,
  checkClaudeParameters,
  checkThinking,
  checkReasoningSignatures,
];

/** Throws Bedrock's refusal for the first rule that the call breaks. Token limits are apart: CountTokens has none. */
export function validateContent(call: Call): void {
  const rules = [...(call.lane === "converse" ? CONVERSE_RULES : []), ...SHARED_RULES];
  for (const rule of call.model.claude ? [...rules, ...CLAUDE_RULES] : rules) rule(call);
}

export function validate(call: Call): void {
  validateContent(call);
  checkTokenLimits(call);
}
