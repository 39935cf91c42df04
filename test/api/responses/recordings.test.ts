import { expect, test } from "bun:test";
import { useStack } from "../../support/harness.ts";
import { recordings, replayOf } from "../../support/recordings.ts";
import { ofType, post, refusal, respond, textOf } from "./support.ts";

const stack = useStack({ env: { AWS_MAX_RETRY_ATTEMPTS: "0" } });

for (const recording of recordings("converse", "converse-stream")) {
  test(recording.name, async () => {
    const { expected, operation, status } = recording;
    stack.sim.respond(() => replayOf(recording));
    const request = { stream: operation === "converse-stream" };
    if (!expected) {
      const { status: given, message } = await refusal(await post(stack, request));
      expect([given, message]).toEqual([
        status,
        expect.stringContaining(recording.body.message ?? recording.body.Message),
      ]);
      return;
    }
    const response = await respond(stack, request);
    const { input, cacheRead, cacheWrite, output } = expected.usage;
    expect({
      text: textOf(response),
      reasoning: ofType(response, "reasoning")
        .map(({ summary }) => summary[0]?.text ?? "")
        .join(""),
      toolCalls: ofType(response, "function_call").map((call) => ({
        id: call.call_id,
        name: call.name,
        input: JSON.parse(call.arguments),
      })),
    }).toEqual({ text: expected.text, reasoning: expected.reasoning, toolCalls: expected.toolCalls });
    expect(response.status).toBe(
      ["end_turn", "tool_use", "stop_sequence"].includes(expected.stopReason) ? "completed" : "incomplete",
    );
    expect(response.usage).toMatchObject({ input_tokens: input + cacheRead + cacheWrite, output_tokens: output });
  });
}
