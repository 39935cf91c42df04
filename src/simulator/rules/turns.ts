import { type Call, modelRefuses, placedBlocks } from "../call.ts";
import { refuse } from "../errors.ts";

export function checkConverseTurns(call: Call): void {
  const { model, request } = call;
  const { messages } = request;
  const hasSystem = model.noSystem && request.system?.length;
  if (hasSystem || messages.some(({ role }) => role === "system")) {
    refuse("This model doesn't support system messages. Try again without a system message.");
  }
  if (messages.length === 0 || (messages[0]?.role !== "user" && !model.assistantFirst)) {
    refuse("A conversation must start with a user message. Try again with a conversation that starts with one.");
  }
  for (const [turn, { role, content }] of messages.entries()) {
    if (content.length === 0) {
      refuse(`The content field in the Message object at messages.${turn} is empty. Add a ContentBlock and try again.`);
    }
    if (role === messages[turn - 1]?.role && !model.mergesTurns) {
      refuse("A conversation must alternate between user and assistant roles. Make sure that it does and try again.");
    }
  }
  for (const { block, path } of placedBlocks(call)) {
    if ((model.claude ? block.text : block.text?.trim()) === "") {
      refuse(
        `The text field in the ContentBlock object at ${path} is blank. Add text to the text field, and try again.`,
      );
    }
  }
}

export function checkClaudeTurns(call: Call): void {
  const { messages, system = [] } = call.request;
  for (const blocks of [system, ...messages.map(({ content }) => content)]) {
    const texts = blocks.flatMap(({ text }) => text ?? []);
    if (texts.includes("")) modelRefuses(call, "messages: text content blocks must be non-empty");
    // Recorded traffic shows a whitespace block passing when other text stands beside it.
    if (texts.length > 0 && texts.every((text) => text.trim() === "")) {
      modelRefuses(call, "messages: text content blocks must contain non-whitespace text");
    }
  }
  const last = messages.at(-1);
  if (last?.role !== "assistant") return;
  if (call.model.noPrefill) {
    modelRefuses(
      call,
      "This model does not support assistant message prefill. The conversation must end with a user message.",
    );
  }
  if (/\s$/.test(last.content.findLast((block) => !block.cachePoint)?.text ?? "")) {
    modelRefuses(call, "messages: final assistant content cannot end with trailing whitespace");
  }
}
