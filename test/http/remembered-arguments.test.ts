import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { ENCODERS } from "../../bench/workloads/long-agent.ts";
import { decoding } from "../../src/api/shared/embedded-json.ts";
import { PROMPT_TEXT } from "../../src/api/shared/schema-parts.ts";
import { toolInput } from "../../src/api/shared/tool-input.ts";
import { asBuffer } from "../../src/core/chunks.ts";
import { parseObject } from "../../src/http/body.ts";
import { Checksums } from "../../src/json/checksum.ts";
import { Copier, dropsTowards } from "../../src/json/edits.ts";
import { JsonBody } from "../../src/json/json-body.ts";
import { RawArguments } from "../../src/json/raw-arguments.ts";
import { assistant, call, result, user } from "../support/chat.ts";
import { SONNET, useStack } from "../support/harness.ts";

const stack = useStack();
const SEEDED = { seed: 19, numRuns: 400 };
const SYSTEM = "pad ".repeat(1200);

const pieces = fc.constantFrom("word ".repeat(9), "x".repeat(5000), ...'"\\\n\u001b/<:, {}é→😀\u007f', "\\u0041");
const text = fc.array(pieces, { maxLength: 8 }).map((all) => all.join(""));
const key = fc.oneof({ weight: 6, arbitrary: fc.constantFrom("path", "old", "new") }, fc.constantFrom("", "7"), text);
const { object } = fc.letrec((tie) => ({
  object: fc.array(fc.tuple(key, tie("value")), { maxLength: 4 }).map(Object.fromEntries),
  value: fc.oneof({ maxDepth: 3 }, text, fc.double(), fc.array(tie("value"), { maxLength: 3 }), tie("object")),
}));
const spelling = fc.constantFrom(...Object.values(ENCODERS), (value) => JSON.stringify(value, null, 20));

let owners = 0;

/** The arguments as decoded on each of three turns that repeat them. */
function onThreeTurns(json, spell = JSON.stringify, exchange = { hold() {} }) {
  const owner = `key ${owners++}`;
  return [1, 2, 3].map(() => {
    const bytes = Buffer.from(spell({ system: SYSTEM, input: [{ arguments: json }] }));
    const { input } = parseObject(bytes, PROMPT_TEXT, undefined, owner);
    return decoding(exchange, () => toolInput(input[0].arguments));
  });
}

function outcome(input) {
  const [body, sums] = [new JsonBody({ input }), new Checksums()];
  const forms = [body.bytes(), body.borrowBytes(), Buffer.concat(body.parts)].map(String);
  return { forms, length: body.length, checksum: sums.piecewise(input), bytes: sums.bytes };
}

describe("arguments that come again", () => {
  test("give the bytes and the checksum of parsed ones, however they are spelled or cut", () => {
    let unread = 0;
    fc.assert(
      fc.property(object, spelling, spelling, fc.option(fc.nat(), { freq: 2 }), (input, inner, outer, cut) => {
        const json = inner(input)
          .slice(0, cut === null || cut % 4 ? undefined : cut % 200)
          .toWellFormed();
        const expected = outcome(toolInput(json));
        const turns = onThreeTurns(json, outer);
        for (const turn of turns) expect(outcome(turn)).toEqual(expected);
        if (turns[2] instanceof RawArguments) unread++;
      }),
      SEEDED,
    );
    expect(unread).toBeGreaterThan(SEEDED.numRuns / 4);
  });

  test.each([
    ["as JSON.stringify writes them", JSON.stringify({ code: 'say("é")\n'.padEnd(60).repeat(50) }), true],
    ["as Claude writes them", '{"path": "src/a.ts", "lines": [1, 2], "ratio": 1.0}', true],
    ["with a long integer", '{"id":18446744073709551615}', true],
    ["with an empty key, which repair must see", '{"a":{"":"dropped for Converse"}}', false],
    ["that are cut off", '{"path":"src/a', false],
    ["with too many escapes to remember", JSON.stringify({ text: '"a'.repeat(500) }), false],
  ])("%s", (_, json, staysUnread) => {
    const turns = onThreeTurns(json);
    expect(turns.map((turn) => turn instanceof RawArguments)).toEqual([false, false, staysUnread]);
    expect(outcome(turns[2])).toEqual(outcome(toolInput(json)));
  });

  test("count against a request's limits as parsed ones do", () => {
    const held = [];
    onThreeTurns(JSON.stringify({ list: Array(500).fill(0) }), JSON.stringify, { hold: (bytes) => held.push(bytes) });
    expect(held[0]).toBeGreaterThan(500 * 8);
    expect(held).toEqual(Array(3).fill(held[0]));
  });

  test.each([
    ["get their property names' stand-ins", { properties: { "a b": { type: "string" } } }, {}, /"a_b_\w+":"é/],
    ["are told as text where no tool may be called", {}, { tool_choice: "none" }, /with \{\\"a b\\":\\"é/],
  ])("still %s", async (_, schema, more, expected) => {
    const input = '{"a b": "é, and some more"}';
    const messages = [user(SYSTEM), assistant(null, call("a", "edit", input), call("a", "edit", input)), result("a")];
    const tools = [{ type: "function", function: { name: "edit", parameters: { type: "object", ...schema } } }];
    const request = { model: SONNET, messages, tools, prompt_caching: { system: false, messages: false }, ...more };
    for (let turn = 0; turn < 4; turn++) await (await stack.post("/v1/chat/completions", request)).text();
    const sent = stack.sim.requests.map(({ raw }) => raw);
    expect(sent[0]).toMatch(expected);
    expect(sent).toEqual(Array(4).fill(sent[0]));
  });
});

test("drops that are found give the wanted bytes, beside any others and in place", () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(text, fc.boolean()), { maxLength: 12 }), fc.nat(40), (runs, slack) => {
      const source = Buffer.from(runs.map(([run]) => run).join(""));
      const wanted = Buffer.from(runs.map(([run, isKept]) => (isKept ? run : "")).join(""));
      const edits = dropsTowards(wanted, source, Number.POSITIVE_INFINITY);
      const out = Buffer.alloc(wanted.length + slack);
      expect(out.subarray(0, new Copier(source, out).edited(0, source.length, edits, 0))).toEqual(wanted);
      const after = "untouched".repeat(slack);
      const both = Buffer.concat([source, Buffer.from(after)]);
      expect(both.subarray(0, new Copier(both, both).edited(0, source.length, edits, 0))).toEqual(wanted);
      expect(both.toString("utf8", source.length)).toBe(after);
    }),
    SEEDED,
  );
});

test("a number right after a long string is still malformed", () => {
  const body = Buffer.from(`{"system":"${SYSTEM}"5}`);
  expect(() => parseObject(body, PROMPT_TEXT)).toThrow("not valid JSON");
});

test("a network chunk keeps its bytes while later ones arrive", () => {
  const chunks = Array.from({ length: 200 }, (_, at) => new Uint8Array(at * 7).fill(at));
  expect(chunks.map(asBuffer)).toEqual(chunks.map((chunk) => Buffer.from(chunk)));
});
