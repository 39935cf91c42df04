import { describe, expect, test } from "bun:test";
import { API_KEY, configDir, eventually, SONNET, startStack } from "../support/harness.ts";
import { METRICS_KEY, readMetrics, scrape } from "../support/metrics.ts";
import { lacks } from "../support/programs.ts";

const env = { METRICS_KEY };
const statusWith = async (url, key = undefined) =>
  (await fetch(url, { headers: key ? { authorization: `Bearer ${key}` } : {} })).status;

describe("access", () => {
  test("there are no metrics by default", async () => {
    await using stack = await startStack();
    expect(await statusWith(`${stack.url}/metrics`, API_KEY)).toBe(404);
  });

  test("the main port takes the metrics key or the admin key, and no client's", async () => {
    await using stack = await startStack({
      env: { ...env, ADMIN_KEY: "admin-key-for-tests", DATA_DIR: configDir({}) },
    });
    const keys = [METRICS_KEY, "admin-key-for-tests", API_KEY, undefined];
    expect(await Promise.all(keys.map((key) => statusWith(`${stack.url}/metrics`, key)))).toEqual([200, 200, 401, 401]);
  });

  test("a port of its own serves only metrics, needs no key, and closes with the gateway", async () => {
    const stack = await startStack({ env: { METRICS_PORT: "0" } });
    const { metrics_url } = stack.logs("serving metrics")[0];
    await stack.chat();
    const response = await fetch(metrics_url);
    expect(response.headers.get("content-type")).toStartWith("text/plain; version=0.0.4");
    expect(readMetrics(await response.text())("requests_total")).toBe(1);
    expect(await statusWith(new URL("/v1/models", metrics_url), API_KEY)).toBe(404);
    expect(await statusWith(`${stack.url}/metrics`, API_KEY)).toBe(404);
    await stack.stop();
    await expect(fetch(metrics_url)).rejects.toThrow();
  });

  test("METRICS_KEY guards that port too", async () => {
    await using stack = await startStack({ env: { ...env, METRICS_PORT: "0" } });
    const { metrics_url } = stack.logs("serving metrics")[0];
    expect([await statusWith(metrics_url), await statusWith(metrics_url, METRICS_KEY)]).toEqual([401, 200]);
  });

  test("a port that is taken stops the start", async () => {
    await using taken = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response() });
    await expect(startStack({ env: { METRICS_PORT: `${taken.port}` } })).rejects.toThrow(/Cannot listen.*METRICS_PORT/);
  });
});

describe("counts", () => {
  test("tokens by kind, the hit ratio and the cost", async () => {
    await using stack = await startStack({ env });
    const cacheDetails = [{ ttl: "1h", inputTokens: 50 }];
    const usage = { inputTokens: 100, outputTokens: 7, cacheReadInputTokens: 750, cacheWriteInputTokens: 150 };
    stack.sim.script({ usage: { ...usage, cacheDetails } });
    await stack.chat();
    const metric = await scrape(stack.url);
    const kinds = ["input", "cache_read", "cache_write_5m", "cache_write_1h", "output"];
    expect(kinds.map((kind) => metric("tokens_total", { model: SONNET, kind }))).toEqual([100, 750, 100, 50, 7]);
    expect(metric("cache_hit_ratio")).toBe(0.75);
    expect(metric("cost_usd_total")).toBeCloseTo(stack.logs("chat completed")[0].cost_usd, 6);
    expect(metric("cost_without_cache_usd_total")).toBeGreaterThan(metric("cost_usd_total"));
    expect(metric("unpriced_requests_total")).toBe(0);
  });

  test("statuses, errors and retries", async () => {
    await using stack = await startStack({ env });
    stack.sim.script({ error: { type: "ThrottlingException" } });
    await stack.chat();
    await stack.chat({}, { headers: { authorization: "Bearer wrong" } });
    const metric = await scrape(stack.url);
    expect(metric("requests_total", { api: "chat", model: SONNET, status: 200 })).toBe(1);
    expect(metric("requests_total", { model: "none", status: 401 })).toBe(1);
    expect(metric("errors_total", { code: "unauthorized" })).toBe(1);
    expect(metric("errors_total")).toBe(1);
    expect(metric("retries_total")).toBe(1);
    expect(metric("request_duration_seconds_count")).toBe(2);
    expect(metric("time_to_first_token_seconds_count")).toBeUndefined();
  });

  test("a stream is open until its client leaves", async () => {
    await using stack = await startStack({ env });
    stack.sim.script({ fault: { kind: "hang", afterFrames: 2 } });
    const client = new AbortController();
    await stack.chat({ stream: true }, { signal: client.signal });
    const during = await scrape(stack.url);
    expect([during("open_streams"), during("open_requests")]).toEqual([1, 1]);
    client.abort();
    await eventually(async () => (await scrape(stack.url))("open_streams") === 0);
    const metric = await scrape(stack.url);
    expect(metric("requests_total", { status: 499 })).toBe(1);
    expect(metric("time_to_first_token_seconds_count")).toBe(1);
  });

  test("made-up models share one label, and leave room for a real one", async () => {
    await using stack = await startStack({ env });
    for (let at = 0; at < 210; at++) await stack.chat({ model: `made.up-${at}` });
    await stack.chat();
    const metric = await scrape(stack.url);
    expect(metric("requests_total", { model: "other" })).toBe(210);
    expect(metric("requests_total", { model: SONNET })).toBe(1);
  }, 30_000);

  test.skipIf(lacks("promtool"))("promtool accepts the output", async () => {
    await using stack = await startStack({ env });
    await (await stack.chat({ stream: true })).text();
    await stack.chat({ model: "made.up" });
    const text = await (
      await stack.request("/metrics", { headers: { authorization: `Bearer ${METRICS_KEY}` } })
    ).text();
    const { stderr, exitCode } = Bun.spawnSync(["promtool", "check", "metrics"], { stdin: Buffer.from(text) });
    expect([`${stderr}`, exitCode]).toEqual(["", 0]);
  });
});
