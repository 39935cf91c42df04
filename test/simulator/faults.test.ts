import { afterAll, expect, test } from "bun:test";
import { ConverseStreamCommand } from "@aws-sdk/client-bedrock-runtime";
import { startSimulator } from "../../src/simulator/index.ts";
import { call, SONNET, sdkClient, user } from "./client.ts";

const sim = startSimulator();
afterAll(() => sim.stop());

const messages = [user("hi")];

function send(script, operation = "converse-stream", init = {}) {
  sim.script(script);
  return call(sim, operation, SONNET, { messages }, init);
}

async function readWithSdk(fault) {
  sim.script({ fault: { ...fault, afterFrames: 2 } });
  const events = [];
  try {
    const { stream } = await sdkClient(sim).send(new ConverseStreamCommand({ modelId: SONNET, messages }));
    for await (const event of stream) events.push(event);
  } catch (error) {
    return { count: events.length, error: `${error.name} ${error.code} ${error.message}` };
  }
  return { count: events.length };
}

async function until(condition) {
  while (!condition()) await Bun.sleep(2);
}

test.each([
  [{ kind: "exception", type: "throttlingException", message: "slow down" }, /ThrottlingException.*slow down/],
  [{ kind: "bad-crc" }, /message checksum/],
  [{ kind: "reset" }, /ECONNRESET/],
])("%j fails the SDK after two events", async (fault, error) => {
  expect(await readWithSdk(fault)).toEqual({ count: 2, error: expect.stringMatching(error) });
});

test("a truncated stream ends cleanly, but early", async () => {
  expect(await readWithSdk({ kind: "truncate" })).toEqual({ count: 2 });
});

test("an absurd length comes with a valid prelude CRC", async () => {
  const bytes = Buffer.from(await (await send({ fault: { kind: "absurd-length" } })).bytes());
  expect(bytes.readUInt32BE(0)).toBeGreaterThan(2 ** 30);
  expect(bytes.readUInt32BE(8)).toBe(Bun.hash.crc32(bytes.subarray(0, 8)));
});

test.each(["reset", "truncate"])("%s spoils an unstreamed reply", async (kind) => {
  await expect(send({ fault: { kind } }, "converse").then((response) => response.json())).rejects.toThrow();
});

test.each([
  ["converse", 0],
  ["converse-stream", 200],
])("a hung %s stays open until the client leaves", async (operation, status) => {
  const client = new AbortController();
  const reading = send({ fault: { kind: "hang" } }, operation, { signal: client.signal })
    .then((response) => response.bytes())
    .catch((error) => error.name);
  await until(() => sim.openStreams === 1);
  await Bun.sleep(20);
  client.abort();
  await until(() => sim.openStreams === 0);
  expect([await reading, sim.last.aborted, sim.last.status]).toEqual(["AbortError", true, status]);
});

test("a stream that hangs before its first frame still sends its headers", async () => {
  const client = new AbortController();
  expect((await send({ fault: { kind: "hang" } }, "converse-stream", { signal: client.signal })).status).toBe(200);
  client.abort();
});

test("delays add up, and a finished stream does not count as aborted", async () => {
  const started = performance.now();
  await (await send({ blocks: [{ text: ["a", "b", "c"] }], delayMs: 20, pauseMs: 20, paceMs: 20 })).bytes();
  expect(performance.now() - started).toBeGreaterThan(75);
  await until(() => sim.openStreams === 0);
  expect(sim.last.aborted).toBe(false);
});

test("a stalled reader holds a repeated reply back", async () => {
  const client = new AbortController();
  const script = { blocks: [{ text: ["x".repeat(10_000)] }], repeat: 1_000_000 };
  const response = await send(script, "converse-stream", { signal: client.signal });
  await Bun.sleep(300);
  expect([response.status, sim.openStreams]).toEqual([200, 1]);
  expect(sim.last.bytesSent).toBeWithin(1, 32_000_000);
  client.abort();
  await until(() => sim.openStreams === 0);
});

test("a raw script is replayed verbatim", async () => {
  const response = await send({ raw: { status: 418, headers: { "x-tea": "yes" }, body: "pot" } });
  expect([response.status, response.headers.get("x-tea"), await response.text()]).toEqual([418, "yes", "pot"]);
});
