import { parseExact } from "../../json/json.ts";
import { hasEmptyKey, renameKeys } from "../../json/keys.ts";
import { parsedArguments, RawArguments } from "../../json/raw-arguments.ts";
import type { Block, ToolResult, ToolUse } from "../conversation.ts";
import type { RepairContext } from "./context.ts";
import { noteVital, shortHash, withoutOriginal } from "./context.ts";
import { fitResult } from "./tool-results.ts";
import type { ToolNames } from "./tools.ts";

interface OpenCall {
  given: ToolUse;
  id: string;
}

interface OpenCalls {
  calls: OpenCall[];
  answered: number;
  /** Once all are answered, it is kept as JSON. */
  lastResult?: ToolResult | string;
}

/** Compared as JSON, since the same text may come once as a string and once as a RawText. */
function repeatsLastResult(open: OpenCalls, given: ToolResult): boolean {
  if (typeof open.lastResult !== "string") open.lastResult = JSON.stringify(open.lastResult);
  return open.lastResult === JSON.stringify(given);
}

/** With a string for each RawText. */
const read = (call: ToolUse | undefined): unknown => parseExact(JSON.stringify(call));

const NO_RESULT: Block = { text: "This tool call was interrupted and returned no result." };

const MAX_ID_IN_TEXT = 128;

/** In text an id only pairs a call with its result, and each of its characters is paid for. */
function idInText(id: string): string {
  return id.length > MAX_ID_IN_TEXT ? shortHash(id) : id;
}

export function callAsText({ cache }: Block, { name, toolUseId, input }: ToolUse): Block {
  return { text: `[Called tool ${name} (${idInText(toolUseId)}) with ${JSON.stringify(input)}]`, cache };
}

/** Pairs each assistant turn's calls with the results in the user turn after it. */
export class ToolTurns {
  readonly #ids: ToolIds;
  /** By the client's id, which several calls may share. */
  readonly #open = new Map<string, OpenCalls>();

  /** Without `names`, no tools are on offer: Bedrock then refuses tool blocks, so the history is told as text. */
  constructor(
    private readonly names: ToolNames | undefined,
    private readonly context: RepairContext,
  ) {
    this.#ids = new ToolIds(context);
  }

  get awaitsResults(): boolean {
    return this.#open.size > 0;
  }

  /** Undefined for a repeat of the call before it. */
  call(block: Block, given: ToolUse): Block | undefined {
    if (!this.names) {
      this.context.notes.add("told the tool history as text, since no tool may be called");
      return callAsText(block, given);
    }
    const sharing = this.#open.get(given.toolUseId);
    if (sharing && Bun.deepEquals(read(sharing.calls.at(-1)?.given), read(given))) {
      noteVital(this.context, "dropped a repeated tool call");
      return undefined;
    }
    const call = { given, id: this.#ids.claim(given.toolUseId) };
    if (sharing) sharing.calls.push(call);
    else this.#open.set(given.toolUseId, { calls: [call], answered: 0 });
    const name = this.names.toBedrock(given.name);
    if (name !== given.name) noteVital(this.context, "aliased a tool name");
    const input = this.#accepted(
      this.names.propertyAliases.get(name)?.inValue(parsedArguments(given.input)) ?? given.input,
    );
    if (call.id === given.toolUseId && name === given.name && input === given.input) return block;
    return { ...block, toolUse: { toolUseId: call.id, name, input } };
  }

  /** A model can write an empty key that Converse then refuses to take back. */
  #accepted(input: ToolUse["input"]): ToolUse["input"] {
    if (!this.context.format.refusesEmptyKeys || input instanceof RawArguments || !hasEmptyKey(input)) return input;
    this.context.notes.add("left an empty key out of a call's arguments");
    return renameKeys(input, (key) => key || undefined);
  }

  /** Splits a user turn into exactly one result for each open call, and all the rest. */
  answer(blocks: Block[]): { results: Block[]; rest: Block[] } {
    const results: Block[] = [];
    const rest: Block[] = [];
    for (const block of blocks) {
      const given = block.toolResult;
      if (!given) {
        rest.push(block);
        continue;
      }
      const open = this.#open.get(given.toolUseId);
      const call = open?.calls[open.answered];
      if (open && call) {
        open.answered++;
        open.lastResult = given;
        const toolResult = fitResult(call.id, given, rest, this.context);
        const { cache, original } = block;
        results.push(cache || original ? { toolResult, cache, original } : { toolResult });
      } else if (open && repeatsLastResult(open, given)) noteVital(this.context, "dropped a repeated tool result");
      else this.#tellAsText(block, given, rest);
    }
    for (const { calls, answered } of this.#open.values()) {
      for (let at = answered; at < calls.length; at++) {
        const { id } = calls[at] as OpenCall;
        noteVital(this.context, "answered a tool call that had no result");
        const missing: ToolResult = { toolUseId: id, content: [NO_RESULT], status: "error" };
        results.push({ toolResult: fitResult(id, missing, rest, this.context) });
      }
    }
    this.#open.clear();
    return { results, rest };
  }

  #tellAsText(block: Block, given: ToolResult, rest: Block[]): void {
    noteVital(this.context, "told a tool result as text, since it has no call that Bedrock sees");
    rest.push({ text: `[${given.status ? "Error from" : "Result of"} tool call ${idInText(given.toolUseId)}]` });
    for (const part of given.content)
      rest.push(part.original && part.text !== undefined ? withoutOriginal(part) : part);
    if (block.cache) rest.push({ ...rest.pop(), cache: block.cache });
  }
}

const SHORT_ID = /^[a-zA-Z0-9]{9}$/;
const PUNCTUATED_ID = /^[\w.:-]{1,64}$/;
const USUAL_ID = /^[\w-]{1,64}$/;

/** Gives each call an id that is legal and unique. It depends only on the calls before it, so the cache holds. */
class ToolIds {
  readonly #used = new Set<string>();
  readonly #legal: RegExp;
  readonly #short: boolean;

  constructor(private readonly context: RepairContext) {
    this.#short = context.capabilities.has("short_tool_ids");
    const punctuated = context.capabilities.has("punctuated_tool_ids");
    this.#legal = this.#short ? SHORT_ID : punctuated ? PUNCTUATED_ID : USUAL_ID;
  }

  claim(given: string): string {
    let id = given;
    // Some models number their calls anew in each reply, so a repeat is no fault in their own format.
    if (!this.#legal.test(id)) noteVital(this.context, "replaced an illegal tool call id");
    else if (this.#used.has(id)) this.context.notes.add("replaced a repeated tool call id");
    else return this.#take(id);
    while (this.#used.has(id) || !this.#legal.test(id)) {
      const hash = shortHash(`${this.#used.size} ${id}`);
      id = this.#short ? hash.slice(-9) : `call_${hash}`;
    }
    return this.#take(id);
  }

  #take(id: string): string {
    this.#used.add(id);
    return id;
  }
}
