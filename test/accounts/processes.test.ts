import { Database } from "bun:sqlite";
import { afterAll, describe, expect, test } from "bun:test";
import { startSimulator } from "../../src/simulator/index.ts";
import { describeEachStore } from "../stores/each-store.ts";
import { hasRedis, startRedis, tempDir } from "../stores/redis-server.ts";
import { API_KEY, eventually, SONNET } from "../support/harness.ts";
import { COST, spawnGateway, startTeam, tally, times, USAGE } from "./team.ts";

const sim = startSimulator();
sim.respond(() => ({ usage: USAGE, delayMs: 20 }));
afterAll(() => sim.stop());

const DOWN = "503 server_is_overloaded";

describeEachStore("two gateway processes", (emptyStore) => {
  test("share keys, budgets, rates and the ledger, which outlast kill -9", async () => {
    const env = await emptyStore();
    const [one, two] = await times(2, () => spawnGateway(sim, env));
    await using _one = one;
    await using _two = two;
    const burst = async (key) => tally(await times(50, (at) => (at % 2 ? one : two).outcome(key)));

    const budgeted = await one.createKey({ budget_usd: 6 * COST });
    expect((await burst(budgeted))[200]).toBe(6);
    expect(await burst(await two.createKey({ rpm: 4 }))).toEqual({ 200: 4, "429 rate_limit_exceeded": 46 });

    const revoked = await one.createKey();
    expect((await two.send(revoked.key, "GET", "/v1/models")).status).toBe(200);
    await one.admin("DELETE", `keys/${revoked.id}`);
    await eventually(async () => (await two.send(revoked.key, "GET", "/v1/models")).status === 401);

    const query = `group_by=key&key=${budgeted.id}`;
    await eventually(async () => (await one.usage(query))[0]?.requests === 50);
    await Promise.all([one.kill(), two.kill()]);
    await using three = await spawnGateway(sim, env);
    expect(await three.outcome(budgeted)).toBe("429 insufficient_quota");
    expect((await three.usage(query))[0].cost_usd).toBeCloseTo(6 * COST, 10);
  }, 40_000);

  test("a gateway that stops stores its last spend", async () => {
    const env = await emptyStore();
    const first = await startTeam(env);
    const key = await first.createKey();
    await first.outcome(key);
    await first.stop();
    await using second = await startTeam(env);
    expect([await second.spent(key), (await second.usage())[0].cost_usd]).toEqual([COST, COST]);
  });
});

async function expectToOutlast(team, breakStore, mendStore) {
  const [limited, free] = [await team.createKey({ budget_usd: 1 }), await team.createKey()];
  await breakStore();
  expect(await times(3, (at) => team.outcome([limited, free, { key: API_KEY }][at]))).toEqual([DOWN, 200, 200]);
  await eventually(() => team.logs("store is unavailable").length > 0, 10_000);
  await mendStore();
  await eventually(async () => (await team.outcome(limited)) === 200, 10_000);
  expect(await team.spent(free)).toBe(COST);
  expect((await team.usage("group_by="))[0].cost_usd).toBeCloseTo(3 * COST, 10);
  await eventually(() => team.logs("store is back").length > 0);
}

test("while SQLite is locked, keys with limits get a 503 and no spend is lost", async () => {
  const DATA_DIR = tempDir();
  await using team = await startTeam({ DATA_DIR });
  using other = new Database(`${DATA_DIR}/gateway.sqlite`);
  await expectToOutlast(
    team,
    () => other.run("BEGIN IMMEDIATE"),
    () => other.run("ROLLBACK"),
  );
}, 30_000);

describe.skipIf(!hasRedis)("when Redis", () => {
  test("is shared, one replica serves what another stored, to the same key alone", async () => {
    await using redis = await startRedis();
    await using one = await startTeam({ REDIS_URL: redis.url });
    await using two = await startTeam({ REDIS_URL: redis.url });
    const [owner, other] = await times(2, () => one.createKey());
    const { id } = await (await one.send(owner.key, "POST", "/v1/responses", { model: SONNET, input: "Hi" })).json();
    const read = async ({ key }) => (await two.send(key, "GET", `/v1/responses/${id}`)).status;
    expect([await read(owner), await read(other)]).toEqual([200, 404]);
  });

  test("is down, keys with limits get a 503 and no spend is lost", async () => {
    await using redis = await startRedis();
    await using team = await startTeam({ REDIS_URL: redis.url });
    await expectToOutlast(team, redis.stop, redis.start);
  }, 30_000);

  test("is down at the start, the gateway starts and finds its keys later", async () => {
    await using redis = await startRedis();
    const first = await startTeam({ REDIS_URL: redis.url });
    const key = await first.createKey();
    await first.stop();
    await redis.stop();
    await using team = await startTeam({ REDIS_URL: redis.url });
    expect([await team.outcome(key), (await team.admin("GET", "keys")).status]).toEqual([DOWN, 503]);
    await redis.start();
    await eventually(async () => (await team.outcome(key)) === 200);
  }, 30_000);

  test("is emptied, its keys stop working", async () => {
    await using redis = await startRedis();
    await using team = await startTeam({ REDIS_URL: redis.url });
    const key = await team.createKey();
    expect(await team.outcome(key)).toBe(200);
    await redis.send("FLUSHALL");
    await eventually(async () => (await team.outcome(key)) === "401 unauthorized");
  });
});
