import { expect, test } from "bun:test";
import { availableParallelism } from "node:os";
import * as fc from "fast-check";
import { Channel } from "../../src/workers/channel.ts";
import { copyWholeLines } from "../../src/workers/whole-lines.ts";
import { workerCount } from "../../src/workers/worker-count.ts";

test("only Linux gets more than one worker", () => {
  expect(["1", "3", "auto"].map((setting) => workerCount(setting, "linux"))).toEqual([1, 3, availableParallelism()]);
  expect(["1", "auto"].map((setting) => workerCount(setting, "darwin"))).toEqual([1, 1]);
  expect(() => workerCount("2", "darwin")).toThrow("WORKERS=2 needs Linux");
});

test("however a log is cut up, only whole lines are written", async () => {
  const lines = fc.array(fc.string({ unit: "grapheme" }).map((text) => `${JSON.stringify(text)}\n`));
  const property = fc.asyncProperty(lines, fc.integer({ min: 1, max: 40 }), async (whole, size) => {
    const bytes = Buffer.from(`${whole.join("")}{"cut off`);
    const chunks = [];
    for (let at = 0; at < bytes.length; at += size) chunks.push(bytes.subarray(at, at + size));
    const writes = [];
    await copyWholeLines(chunks, (text) => writes.push(text));
    expect(writes.join("")).toBe(whole.join(""));
    expect(writes.filter((text) => !text.endsWith("\n"))).toEqual([]);
  });
  await fc.assert(property, { seed: 1 });
});

test("calls to a process that has gone fail with a 503", async () => {
  const channel = new Channel(() => {}, {});
  const waiting = channel.ask("get");
  channel.close();
  await expect(waiting).rejects.toMatchObject({ status: 503 });
  await expect(channel.ask("get")).rejects.toMatchObject({ status: 503 });
});
