import { expect, test } from "bun:test";
import { cpuChart } from "../../bench/report/chart.ts";
import { markdownTable } from "../../bench/report/table.ts";
import { arrivals } from "../../bench/rig/arrivals.ts";
import { interleave } from "../../bench/rig/compare.ts";
import { openLoop } from "../../bench/rig/load.ts";
import { medianRatio, percentile } from "../../bench/rig/statistics.ts";
import { every, framesOf, Upstream } from "../../bench/rig/upstream.ts";
import { jobOf } from "../../bench/workloads/job.ts";
import { CLAUDE, LANES } from "../../bench/workloads/lanes.ts";
import { WORKLOADS } from "../../bench/workloads/workloads.ts";
import { DEFAULT_CREDENTIALS } from "../../src/simulator/index.ts";

test("percentiles interpolate, and a ratio ignores a round that was slow for one side", () => {
  expect([0, 0.5, 1].map((share) => percentile([40, 10, 30, 20], share))).toEqual([10, 25, 40]);
  expect(medianRatio([20, 60, 900], [10, 30, 10])).toBe(2);
});

test("contenders are warmed up, then take turns in alternating order", async () => {
  const order = [];
  const contenders = ["a", "b"].map((name) => async (seconds) => order.push(name + seconds));
  const results = await interleave(contenders, { warmUpSecs: 9, rounds: 2, roundSecs: 1 });
  expect(order).toEqual(["a9", "b9", "a1", "b1", "b1", "a1"]);
  expect(results).toEqual([
    [3, 6],
    [4, 5],
  ]);
});

test("an open loop sends everything without waiting for a reply", async () => {
  const allSent = Promise.withResolvers();
  let sent = 0;
  await openLoop(1000, 0.02, async () => (++sent === 20 ? allSent.resolve() : allSent.promise));
  expect(sent).toBe(20);
});

test("the upstream replays what the simulator accepted, and reports what it refused", async () => {
  await using upstream = new Upstream();
  const send = (messages) =>
    fetch(`${upstream.url}/model/${CLAUDE}/converse-stream`, {
      method: "POST",
      headers: { authorization: `Bearer ${DEFAULT_CREDENTIALS.bearerToken}` },
      body: JSON.stringify({ messages }),
    });
  const script = { blocks: [{ text: ["a", "b"] }] };
  await expect(upstream.record(script, () => send([]))).rejects.toThrow("The simulator refused");
  const takes = await upstream.record(script, () => send([{ role: "user", content: [{ text: "Hi" }] }]));
  expect(framesOf(takes[0])).toHaveLength(6);
  for (const pacer of [undefined, every(1)]) {
    upstream.play(takes, pacer);
    const reply = await send([]);
    expect(reply.headers.get("transfer-encoding")).toBe("chunked");
    expect(Buffer.from(await reply.arrayBuffer())).toEqual(takes[0].body);
  }
});

test("the agent request is 200 KB", () => {
  expect(jobOf(WORKLOADS.agent(), LANES.chat).body.length / 200_000).toBeCloseTo(1, 1);
});

test("a table aligns its numbers and shows its failures", () => {
  const rows = [
    { name: "a", µs: 1234.5 },
    { name: "b", µs: 0.126 },
  ];
  const table = "| name |    µs |\n| ---- | ----: |\n| a    | 1,235 |\n| b    |  0.13 |";
  expect(markdownTable({ title: "T", note: "N", rows, failures: ["F"] })).toBe(
    `## T\n\nN\n\n${table}\n\n**Failed:** F\n`,
  );
});

test("the chart's bars are in proportion, and its text is escaped", () => {
  const svg = cpuChart([{ workload: "small", unit: "request", "relay µs": 10, "gateway µs": 20 }], "A & B");
  expect([...svg.matchAll(/<rect x=.*? width="(\d+)"/g)].map((match) => match[1])).toEqual(["190", "380"]);
  expect(svg).toContain("A &amp; B");
});

test("a delta arrives with its last byte, and chunks without one do not count", () => {
  const chunks = ['{"role":"x"}', '{"t":"a"}{"t":"a"}{"t":"', 'b"}', "[DONE]"];
  const timed = chunks.map((text, time) => ({ bytes: Buffer.from(text), time }));
  expect(arrivals(timed, ["a", "a", "b"])).toEqual([1, 1, 2]);
});
