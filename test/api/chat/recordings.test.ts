import { expect, test } from "bun:test";
import { answered } from "../../support/chat.ts";
import { useStack } from "../../support/harness.ts";
import { recordings, replayOf } from "../../support/recordings.ts";

const stack = useStack({ env: { REASONING_FORMAT: "field" } });
const REASONS = {
  end_turn: "stop",
  stop_sequence: "stop",
  tool_use: "tool_calls",
  max_tokens: "length",
  guardrail_intervened: "content_filter",
};

for (const recording of recordings("converse", "converse-stream")) {
  test(recording.name, async () => {
    const reply = await answered(stack, replayOf(recording), { stream: recording.operation === "converse-stream" });
    const { expected } = recording;
    if (!expected) {
      expect(reply.status).toBe(recording.status);
      expect(reply.error.message).toContain(recording.body.message);
      expect(reply.error.code === "context_length_exceeded").toBe(recording.name.includes("context-length"));
      return;
    }
    expect(reply).toMatchObject({
      content: expected.text,
      reasoning: expected.reasoning,
      finish: REASONS[expected.stopReason],
    });
    const calls = reply.calls.map(({ id, function: called }) => ({
      id,
      name: called.name,
      input: JSON.parse(called.arguments),
    }));
    expect(calls).toEqual(
      expected.toolCalls.map(({ id, name, input }) => ({ id: expect.stringContaining(id), name, input })),
    );
    const { input, output, cacheRead, cacheWrite } = expected.usage;
    expect(reply.usage).toMatchObject({
      prompt_tokens: input + cacheRead + cacheWrite,
      completion_tokens: output,
      prompt_tokens_details: { cached_tokens: cacheRead, cache_write_tokens: cacheWrite },
    });
  });
}
