import { GatewayError } from "../../core/errors.ts";
import { Delta } from "../../json/byte-writer.ts";
import type { JsonObject } from "../../json/json.ts";
import { isObject, tryParse } from "../../json/json.ts";
import { type BlockStart, endingOf, type Finish, type ReplyEvent, type ReplySink, TextCollector } from "../events.ts";
import type { JsonTool } from "../policy/structured-output.ts";

/** What becomes of a block: the JSON as it streams, the JSON once it is unwrapped, text to withhold, or neither. */
type Role = "answer" | "wrapped" | "prose" | "repeat" | "other";

/** Makes the JSON the reply's only text, and fails a reply that should be that JSON and is not. */
export class JsonOutputFilter {
  readonly #answer = new TextCollector();
  readonly #prose = new TextCollector();
  #role: Role = "other";
  #answered = false;
  #calledClientTool = false;

  /** Without a tool, the model's own text is the JSON. */
  constructor(
    private readonly schema: JsonObject | undefined,
    private readonly tool: JsonTool | undefined,
    private readonly next: ReplySink,
  ) {}

  readonly accept = (event: ReplyEvent): void => {
    if (event.type === "finish") this.#finish(event);
    else if (event.type === "start") this.#start(event);
    else {
      const role = this.#role;
      if (event.type === "delta" && role === "prose") this.#prose.add(event);
      if (event.type === "delta" && (role === "answer" || role === "wrapped")) this.#answer.add(event);
      if (role === "answer" || role === "other" || event.type === "failure") this.next(event);
    }
  };

  #start(event: BlockStart): void {
    // OpenAI's models mark what they say on the way to their answer.
    if (event.original?.phase === "commentary") this.#role = "other";
    else if (event.kind === "text") this.#role = this.tool ? "prose" : "answer";
    else if (event.kind !== "tool" || event.name !== this.tool?.name) this.#role = "other";
    else this.#role = this.#answered ? "repeat" : this.tool.wrapped ? "wrapped" : "answer";

    if (this.#role === "answer" || this.#role === "wrapped") this.#answered = true;
    if (this.#role === "answer") this.next(this.tool ? { type: "start", kind: "text" } : event);
    if (this.#role !== "other") return;
    this.#calledClientTool ||= event.kind === "tool";
    this.next(event);
  }

  #finish(finish: Finish): void {
    const ending = endingOf(finish.reason, this.#calledClientTool);
    if (ending !== "complete" || finish.isDeclined) {
      // A guardrail's or a refusal's words are the reply, and its reason says so.
      if (ending !== "tool_calls" && !this.#answered) this.#say(this.#prose.take());
      this.next(finish);
    } else if (this.#deliver())
      this.next({ ...finish, reason: finish.reason === "tool_use" ? "end_turn" : finish.reason });
    else {
      const error = new GatewayError("invalid_model_output", "The model did not return the JSON that was asked for.");
      this.next({ type: "failure", error, usage: finish.usage });
    }
  }

  /** Returns whether the answer is the JSON, and sends it if it has not streamed already. */
  #deliver(): boolean {
    // A model that cannot be forced to call the tool often writes the JSON as text.
    const text = this.#answered ? this.#answer.take() : unfenced(this.#prose.take());
    const parsed = tryParse(text);
    const unwraps = this.#answered && this.tool?.wrapped;
    const answer = unwraps ? (isObject(parsed) ? parsed.value : undefined) : parsed;
    if (answer === undefined) return false;
    const json = JSON.stringify(answer);
    if (!(this.schema ? fitsSchema(JSON.parse(json), this.schema) : isObject(answer))) return false;
    if (unwraps || !this.#answered) this.#say(json);
    return true;
  }

  #say(text: string): void {
    if (!text) return;
    this.next({ type: "start", kind: "text" });
    this.next(Delta.of(text));
    this.next({ type: "end" });
  }
}

function unfenced(text: string): string {
  return text.trim().replace(/^```(?:json)?|```$/g, "");
}

/** The validator loads with the first reply that has a schema. */
function fitsSchema(answer: unknown, schema: JsonObject): boolean {
  return (require("./schema-check.ts") as typeof import("./schema-check.ts")).fitsSchema(answer, schema);
}
