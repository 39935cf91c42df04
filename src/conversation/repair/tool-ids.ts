import { type RepairContext, shortHash } from "./context.ts";

/** Gives each call an id that is legal and unique. It depends only on the calls before it, so the cache holds. */
export class ToolIds {
  readonly #used = new Set<string>();
  readonly #legal: RegExp;
  readonly #short: boolean;

  constructor(private readonly context: RepairContext) {
    this.#short = context.capabilities.has("short_tool_ids");
    const punctuated = context.capabilities.has("punctuated_tool_ids");
    this.#legal = this.#short ? /^[a-zA-Z0-9]{9}$/ : punctuated ? /^[\w.:-]{1,64}$/ : /^[\w-]{1,64}$/;
  }

  claim(given: string): string {
    let id = given;
    while (this.#used.has(id) || !this.#legal.test(id)) {
      const hash = shortHash(`${this.#used.size} ${id}`);
      id = this.#short ? hash.slice(-9) : `call_${hash}`;
      this.context.notes.add("replaced an illegal or repeated tool call id");
    }
    this.#used.add(id);
    return id;
  }
}
