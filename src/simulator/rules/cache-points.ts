import { type Call, modelRefuses, placedBlocks } from "../call.ts";
import { BedrockError, refuse } from "../errors.ts";
import { extraneousKey } from "../shape.ts";
import { promptBlocks } from "../tokens.ts";

const MAX_CACHE_POINTS = 4;

export function checkCachePoints(call: Call): void {
  const { model } = call;
  const ttls = promptBlocks(call.request).flatMap(({ cachePoint }) => (cachePoint ? [cachePoint.ttl] : []));
  if (ttls.length === 0) return;
  if (model.cache === "none" || model.cache === "implicit") {
    const message = "You invoked an unsupported model or your request did not allow prompt caching.";
    throw new BedrockError({ type: "AccessDeniedException", message });
  }
  if (ttls.length > MAX_CACHE_POINTS) {
    modelRefuses(call, `A maximum of 4 blocks with cache_control may be provided. Found ${ttls.length}.`);
  }
  if (model.cache === "nova" && ttls.some(Boolean)) {
    refuse("Extended TTL prompt caching is only supported for Anthropic models");
  }
  if (ttls.includes("1h") && !model.hourCache) modelRefuses(call, "cache_control.ttl: Extra inputs are not permitted");
  if (ttls.some((ttl, index) => ttl !== "1h" && ttls[index + 1] === "1h")) {
    modelRefuses(call, "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block");
  }
}

export function checkConverseCachePlacement(call: Call): void {
  const { model, request } = call;
  const tools = request.toolConfig?.tools ?? [];
  for (const section of [tools, request.system ?? [], ...request.messages.map(({ content }) => content)]) {
    if (section[0]?.cachePoint) refuse("There is nothing available to cache. Please remove the invalid cache point.");
  }
  const amongTools = tools.findIndex(({ cachePoint }) => cachePoint);
  if (model.cache === "nova" && amongTools >= 0) {
    modelRefuses(call, extraneousKey(["toolConfig", "tools", amongTools, "cachePoint"]));
  }
  for (const { block, previous, turn, index } of placedBlocks(call)) {
    if (!block.cachePoint || !previous) continue;
    if (previous.reasoningContent) refuse("Cache point cannot be inserted after reasoning block.");
    if (model.claude && previous.document && previous.document.format !== "pdf") {
      modelRefuses(call, `messages.${turn}.content.${index}.type: Field required`);
    }
    if (model.cache === "nova" && (previous.toolUse || previous.toolResult)) {
      modelRefuses(call, extraneousKey(["messages", turn, "content", index - 1, "cachePoint"]));
    }
  }
}
