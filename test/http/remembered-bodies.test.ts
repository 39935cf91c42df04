import { describe, expect, spyOn, test } from "bun:test";
import * as fc from "fast-check";
import { APIS, config, model } from "../../bench/translation/apis.ts";
import { jobOf } from "../../bench/workloads/job.ts";
import { CLAUDE, LANES } from "../../bench/workloads/lanes.ts";
import { ENCODERS, longAgent } from "../../bench/workloads/long-agent.ts";
import { PROMPT_TEXT } from "../../src/api/shared/schema-parts.ts";
import { toolInput } from "../../src/api/shared/tool-input.ts";
import { PayloadHasher, STEP_BYTES } from "../../src/aws/payload-hash.ts";
import { outlineOf } from "../../src/conversation/cache/fingerprint.ts";
import { planCall } from "../../src/conversation/policy/plan.ts";
import { parseObject } from "../../src/http/body.ts";
import { EditList } from "../../src/json/edits.ts";
import { fingerprintOf, Memo } from "../../src/json/fingerprints.ts";
import { JsonBody } from "../../src/json/json-body.ts";
import { RawSchema } from "../../src/json/raw-schema.ts";
import { RawText } from "../../src/json/raw-text.ts";
import { findLongValues, STRETCH_BYTES } from "../../src/json/scan.ts";
import { MAX_JSON_DEPTH, MAX_JSON_VALUES } from "../../src/json/survey.ts";
import { CONVERSE } from "../../src/lanes/converse/request.ts";
import { assistant, call, result, user } from "../support/chat.ts";
import { SONNET, useStack } from "../support/harness.ts";

const stack = useStack();
const SEEDED = { seed: 19, numRuns: 300 };
const PADDING = "pad ".repeat(110);

const escapeAll = (char) => `\\u${char.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
const SPELLINGS = {
  ...ENCODERS,
  php: (value) => ENCODERS.python(value).replaceAll("/", "\\/"),
  // It escapes quotes, backslashes and line breaks by number too, in capitals.
  dotnet: (value) =>
    JSON.stringify(value).replace(/\\["\\n]|[<>&\u0080-\uffff]/g, (found) => escapeAll(JSON.parse(`"${found}"`))),
  indented: (value) => JSON.stringify(value, null, "\t"),
};
/** A line break before each value keeps everything from being set aside. */
const plainly = (body) => JSON.stringify(body, null, 1).replace(/^( *"[^"]*":) /gm, "$1\n");

/** What Bedrock would get, or why the body is refused. Without places, nothing is set aside. */
function outcome(json, places, owner) {
  try {
    return new JsonBody(parseObject(Buffer.from(json), places, () => {}, owner)).bytes().toString();
  } catch (error) {
    return `${error.code} ${error.message.split(". ")[0]}`;
  }
}

function expectPlainOutcome(json) {
  const expected = outcome(json);
  // It is scanned, then scanned and kept, then recalled.
  for (let time = 0; time < 3; time++) expect(outcome(json, PROMPT_TEXT, "key")).toBe(expected);
  return expected;
}

const WHOLE = [PADDING, PADDING, ...'"\\\n\u001b\v/<:, {}]ué→\u2028😀\0', "\\u0041"];
const textOf = (pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 9 }).map((all) => all.join(""));
const text = fc.oneof({ weight: 9, arbitrary: textOf(WHOLE) }, textOf([...WHOLE, "\ud83d", "\ude00"]));
const key = fc.oneof(fc.constantFrom("content", "parameters", "input", "type", "", "__proto__", "7"), text);
const { object } = fc.letrec((tie) => ({
  object: fc.array(fc.tuple(key, tie("value")), { maxLength: 4 }).map(Object.fromEntries),
  value: fc.oneof({ maxDepth: 3 }, text, fc.double(), fc.array(tie("value"), { maxLength: 3 }), tie("object")),
}));
const body = fc.record({
  messages: fc.array(fc.record({ content: text, input: object }), { maxLength: 4 }),
  tools: fc.array(fc.record({ description: text, parameters: object }), { maxLength: 3 }),
  other: object,
});
const spelling = fc.constantFrom(...Object.values(SPELLINGS));
const wrongByte = fc.constantFrom(...Buffer.from('"\\u/:,{}[]\n x1d'), 0x00, 0x80, 0xff);

/** Of several stretches, with the tools after the messages. */
function longBody(turns) {
  const messages = Array.from({ length: turns }, (_, at) => ({ content: `${at} <é😀>\n"${PADDING}"`.repeat(8) }));
  return { messages, tools: [{ parameters: { type: "object", title: `<${PADDING.repeat(12)}` } }] };
}

describe("a body that is left unread", () => {
  test("gives the plain bytes however it is spelled, and still means the same afterwards", () => {
    fc.assert(
      fc.property(body, spelling, (given, spell) => {
        const json = spell({ system: PADDING.repeat(10), ...given });
        expectPlainOutcome(json);
        const bytes = Buffer.from(json);
        parseObject(bytes, PROMPT_TEXT);
        expect(JSON.stringify(JSON.parse(bytes.toString()))).toBe(JSON.stringify(JSON.parse(json)));
      }),
      SEEDED,
    );
  });

  test("with any one byte changed is read or refused as a plain one is", () => {
    fc.assert(
      fc.property(body, spelling, fc.nat(), wrongByte, (given, spell, place, wrong) => {
        const bytes = Buffer.from(spell(given));
        bytes[place % bytes.length] = wrong;
        expectPlainOutcome(bytes);
      }),
      { ...SEEDED, numRuns: 1500 },
    );
  });

  test.each(["javascript", "go", "python", "dotnet"])("keeps its texts and schemas unread from %s", (name) => {
    const { messages, tools } = parseObject(Buffer.from(SPELLINGS[name](longBody(1))), PROMPT_TEXT);
    expect(messages[0].content).toBeInstanceOf(RawText);
    expect(tools[0].parameters).toBeInstanceOf(RawSchema);
  });

  test.each([
    ["a number that is written otherwise", '"minimum":1.0'],
    ["a long integer", '"maximum":18446744073709551615'],
    ["a repeated key", '"title":"again"'],
    ["two numbers side by side", '"minimum":1 2'],
    ["half a character", '"default":"\\ud83d"'],
    ["the most depth", `"default":${"[".repeat(MAX_JSON_DEPTH - 4)}${"]".repeat(MAX_JSON_DEPTH - 4)}`],
    ["too much depth", `"default":${"[".repeat(MAX_JSON_DEPTH - 3)}${"]".repeat(MAX_JSON_DEPTH - 3)}`],
    ["too much weight", `"default":[${Array(6000).fill('{"999":0}')}]`],
  ])("treats a schema with %s as a plain one", (_, field) => {
    expectPlainOutcome(`{"system":"${PADDING.repeat(90)}","tools":[{"parameters":{"title":"${PADDING}",${field}}}]}`);
  });

  test("counts the values of its schemas towards the limit", () => {
    const json = (count) =>
      JSON.stringify({
        tools: [{ parameters: { enum: Array(9000).fill(0) } }],
        system: "x".repeat(2e6),
        other: Array(count).fill(0),
      });
    expect(outcome(json(MAX_JSON_VALUES - 10_000), PROMPT_TEXT, "key")).toStartWith("{");
    expect(outcome(json(MAX_JSON_VALUES - 8000), PROMPT_TEXT, "key")).toContain("JSON values");
  });
});

describe("a body that follows another", () => {
  const scan = (given, owner) => findLongValues(Buffer.from(JSON.stringify(given)), true, owner);

  test("is scanned only where it is new, and only its own key's bodies count", () => {
    const [first, second] = [1, 2].map(() => scan(longBody(30), "a"));
    const isKnown = (stretch) => second.includes(stretch);
    expect(first.some(isKnown)).toBe(false);
    expect(scan(longBody(31), "a").map(isKnown)).toEqual([true, true, true, false, true]);
    expect([1, 2, 3].flatMap(() => scan(longBody(30), "b")).some(isKnown)).toBe(false);
  });

  test("is checked in full if it was changed or cut, even when every checksum matches", () => {
    using _ = spyOn(Bun.hash, "crc32").mockReturnValue(7);
    const bodies = Object.values(ENCODERS).flatMap((spell) =>
      [2, 20].map((turns) => Buffer.from(spell(longBody(turns)))),
    );
    fc.assert(
      fc.property(fc.constantFrom(...bodies), fc.nat(), wrongByte, (known, place, wrong) => {
        const at = (place * 7919) % known.length;
        for (let time = 0; time < 2; time++) outcome(known, PROMPT_TEXT, "key");
        expectPlainOutcome(Buffer.from(known).fill(wrong, at, at + 1));
        expectPlainOutcome(known.subarray(0, at));
      }),
      { ...SEEDED, numRuns: 120 },
    );
  });

  test("is checked in full if it was changed just past a stretch's checksum", () => {
    const known = Buffer.from(JSON.stringify(longBody(30)));
    expectPlainOutcome(known);
    expect(expectPlainOutcome(known.fill(0x0a, STRETCH_BYTES + 1, STRETCH_BYTES + 2))).toContain("not valid");
  });
});

test("a call's arguments come out the same whether or not they are read", () => {
  const written = (given) => new JsonBody(toolInput(given)).bytes().toString();
  fc.assert(
    fc.property(fc.oneof(object, text), spelling, fc.option(fc.nat(), { freq: 2 }), (input, spell, cut) => {
      const whole = spell(typeof input === "string" ? input : { first: PADDING, ...input });
      const json = whole.slice(0, cut === null ? undefined : cut % whole.length).toWellFormed();
      expect(written(new RawText(Buffer.from(JSON.stringify(json).slice(1, -1))))).toBe(written(json));
    }),
    { ...SEEDED, numRuns: 1000 },
  );
});

test("a resumed SHA-256 is that of the whole body", () => {
  const hasher = new PayloadHasher();
  const bytes = Buffer.alloc(5 * STEP_BYTES, "abc");
  const place = fc
    .tuple(fc.nat(4), fc.integer({ min: -2, max: 70 }))
    .map(([step, by]) => Math.max(0, step * STEP_BYTES + by));
  fc.assert(
    fc.property(place, place, fc.nat(2), fc.constantFrom("a", "b"), (length, at, byte, owner) => {
      const changed = Buffer.from(bytes)
        .fill(byte, at, at + 1)
        .subarray(0, length);
      expect(hasher.hash(changed, owner)).toBe(Bun.SHA256.hash(changed, "hex"));
    }),
    SEEDED,
  );
});

test("a fingerprint covers its bytes, their number and what came before", () => {
  const [a, b] = [Buffer.alloc(32), Buffer.alloc(32, 1)];
  const prints = [a, b, a.subarray(1)].flatMap((one) =>
    [undefined, a, b].map((before) => fingerprintOf(one, before && fingerprintOf(before))),
  );
  expect(new Set(prints).size).toBe(9);
});

test("a full memo drops the unused entries of whoever holds the most", () => {
  const memo = new Memo(100);
  const [quiet, flood] = [memo.of("quiet"), memo.of("flood")];
  quiet.set(0, "kept");
  for (let at = 0; at < 1000; at++) flood.set(at, flood.get(0) ?? "used");
  const held = Array.from({ length: 1000 }, (_, at) => flood.get(at)).filter(Boolean);
  expect([quiet.get(0), quiet.get(999), flood.get(0), flood.get(1)]).toEqual(["kept", undefined, "used", undefined]);
  expect(held.length).toBeLessThan(100);
});

test("a flood takes little from the many who each hold less", () => {
  const memo = new Memo(1000);
  const fill = (owner, count) => Array.from({ length: count }, (_, at) => memo.of(owner).set(at, "kept"));
  const quiet = Array.from({ length: 35 }, (_, at) => `quiet ${at}`);
  for (const owner of quiet) fill(owner, 20);
  fill("flood", 10_000);
  expect(quiet.filter((owner) => !memo.of(owner).get(0))).toEqual([]);
});

describe("an odd body takes little memory to scan", () => {
  test("with many short strings in many of its own lists", () => {
    const list = `"k":[{${Array(70).fill('"a":"{12345678"')}}]`;
    const json = Buffer.from(`{"system":"${PADDING.repeat(900)}",${Array(600).fill(list)}}`);
    const { length } = findLongValues(json, true).flatMap(({ spans }) => spans);
    expect(length).toBeWithin(1, json.length / 64);
  });

  test("with a huge schema that is half white space", () => {
    using taken = spyOn(EditList.prototype, "drop").mockReturnValue();
    findLongValues(Buffer.from(`{"tools":[{"parameters":{"enum":[${Array(200_000).fill(" 0")}]}}]}`), true);
    expect(taken.mock.calls.length).toBeWithin(1, 65_536);
  });
});

test("an object that stands twice in a call has its unread text both times", () => {
  const twice = { text: new RawText(Buffer.from("again")) };
  const body = [twice, twice, { text: new RawText(Buffer.from("last")) }];
  expect(new JsonBody(body).bytes().toString()).toBe(JSON.stringify(body));
});

describe("a long agent", () => {
  const { prompt } = longAgent();
  const after = (toolTurns) => ({ ...prompt, turns: prompt.turns.slice(0, 1 + 2 * toolTurns) });

  test.each(Object.keys(APIS))("has one cache fingerprint on %s, however it is spelled", (name) => {
    const { client, decode } = APIS[name];
    const outlines = [plainly, ...Object.values(SPELLINGS)].map((spell) => {
      const { conversation } = decode(Buffer.from(spell(client.request(after(12), CLAUDE))));
      return outlineOf(planCall({ conversation, model, config }, CONVERSE.format).prompt, { model: CLAUDE });
    });
    for (const outline of outlines) expect(outline).toEqual(outlines[0]);
  });

  test.each(Object.keys(LANES).filter((name) => name !== "completions"))(
    "sends Bedrock the plain bytes, well signed, on %s",
    async (name) => {
      const { client, model } = LANES[name];
      const sent = async (json) => {
        const response = await stack.post(client.path, json);
        expect(response.status, await response.text()).toBe(200);
        // The cache policy learns from each request, so its points may move.
        return stack.sim.last.raw.replace(/,\{"cachePoint":\{.*?\}\}|,"cache_control":\{.*?\}/g, "");
      };
      for (const [at, spell] of Object.values(ENCODERS).entries()) {
        const request = client.request(after(6 + at), model);
        const expected = await sent(plainly(request));
        for (let time = 0; time < 3; time++) expect(await sent(spell(request))).toBe(expected);
      }
    },
  );

  test("in the benchmark has about 420 KB, and repeats no request", () => {
    const { body, nextBody } = jobOf(longAgent(), LANES.chat);
    expect(body.length / 420_000).toBeCloseTo(1, 1);
    expect(new Set(Array.from({ length: 300 }, () => Bun.hash(nextBody()))).size).toBe(300);
  });
});

test("repair still reaches unread schemas and arguments", async () => {
  const parameters = { type: "object", properties: { "a b": { type: "string", nullable: true, title: PADDING } } };
  const input = JSON.stringify({ "a b": PADDING.repeat(2), "": 1 });
  const messages = [user("Hi"), assistant(null, call("a", "edit", input), call("a", "edit", input)), result("a", "ok")];
  const request = { model: SONNET, messages, tools: [{ type: "function", function: { name: "edit", parameters } }] };
  for (const spell of [plainly, ENCODERS.python])
    await (await stack.post("/v1/chat/completions", spell(request))).text();
  const [plain, unread] = stack.sim.requests;
  expect(unread.raw).toBe(plain.raw);
  expect(unread.body.messages[1].content).toHaveLength(1);
  expect(Object.entries(unread.body.messages[1].content[0].toolUse.input)).toEqual([
    [expect.stringMatching(/^a_b_/), PADDING.repeat(2)],
  ]);
});
