import { Database } from "bun:sqlite";
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { join } from "node:path";
import { describeEachStore } from "../../stores/each-store.ts";
import { tempDir } from "../../stores/redis-server.ts";
import { startS3 } from "../../stores/s3-server.ts";
import { eventually } from "../../support/harness.ts";
import { PROCESS_TIMEOUT_MS, startProcess } from "../../support/process.ts";
import { lacks } from "../../support/programs.ts";
import { ADMIN_KEY, COST, clientOf, startTeam, USAGE } from "../../teams/team.ts";
import { later, sdksOf } from "../files/support.ts";
import { answersOf, createBatch, echo, ended, linesOf, rightAnswers } from "./support.ts";

/** As a job these cost at most about $3.35, and really $0.33. */
const LINES = linesOf(100, { max_tokens: 3200 });
const JOB_USD = 50 * COST;
/** A call that costs $0.99, so that two pass what a budget of $5 has beside that job. */
const DEAR = { inputTokens: 0, outputTokens: 60_000, totalTokens: 60_000 };
const HELD = "429 rate_limit_exceeded";

describe.skipIf(lacks("minio"))("a job's money", () => {
  let s3: Awaited<ReturnType<typeof startS3>>;
  beforeAll(async () => {
    s3 = await startS3(["jobs"]);
  });
  afterAll(() => s3.stop());

  const settings = () => ({
    ...s3.env,
    FILES_BUCKETS: "jobs",
    BATCH_ROLE_ARN: "arn:aws:iam::123456789012:role/batches",
    BATCH_JOB_POLL_SECS: "0.03",
    BATCH_LEASE_SECS: "2",
  });

  function script(sim) {
    sim.jobs.s3 = s3.options;
    sim.respond((request) => echo(request, { usage: request.raw.includes("question") ? USAGE : DEAR }));
  }

  async function start(env = {}) {
    const team = await startTeam({ ...settings(), ...env });
    script(team.sim);
    return team;
  }

  const jobOf = ({ sim }, status = "Submitted") =>
    eventually(() => sim.jobs.all[0]?.status === status && sim.jobs.all[0], 20_000);

  async function inTurn(team, key, count) {
    const outcomes = [];
    while (outcomes.length < count) outcomes.push(await team.outcome(key));
    return outcomes;
  }

  async function twoKeys(team, fields) {
    const { id } = await team.createTeam(fields);
    return [await team.createKey({ team: id, user: "ada" }), await team.createKey({ team: id, user: "ada" })];
  }

  describeEachStore("is set aside", (emptyStore) => {
    test.each([
      ["key", async (team) => Array(2).fill(await team.createKey({ budget_usd: 5 }))],
      ["person", (team) => twoKeys(team, { member_budget_usd: 5 })],
      ["team", (team) => twoKeys(team, { budget_usd: 5 })],
    ])("of its %s's budget until it ends, and other requests cannot stop it", async (_, keysOf) => {
      await using team = await start(await emptyStore());
      const [owner, other] = await keysOf(team);
      const sdks = sdksOf(team.url, owner.key);
      const made = await createBatch(sdks, LINES);
      const job = await jobOf(team);
      expect(await inTurn(team, other, 3)).toEqual([200, 200, HELD]);
      expect((await (await team.call(other)).json()).error.message).toContain("reserved for a batch job");
      expect(await team.spent(other)).toBeCloseTo(1.98, 6);
      let polls = 0;
      team.sim.jobs.onOperation = () => void polls++;
      await eventually(() => polls > 3);
      expect(job.status).toBe("Submitted");
      await team.sim.jobs.run(job);
      expect(answersOf(await ended(sdks, made))).toEqual(rightAnswers(100));
      expect(await inTurn(team, other, 4)).toEqual([200, 200, 200, "429 insufficient_quota"]);
    });

    test("for one of two jobs that do not both fit", async () => {
      await using team = await start(await emptyStore());
      const keys = await twoKeys(team, { budget_usd: 5 });
      const clients = keys.map(({ key }) => sdksOf(team.url, key));
      const made = await Promise.all(clients.map((sdks) => createBatch(sdks, LINES)));
      await eventually(() => team.logs("batch ended")[0], 20_000);
      await team.sim.jobs.run(await jobOf(team));
      await Promise.all(clients.map((sdks, at) => ended(sdks, made[at])));
      expect([team.sim.jobs.all.length, await team.spent({ id: keys[0].team })]).toEqual([
        1,
        expect.closeTo(3 * JOB_USD, 6),
      ]);
    });
  });

  test("a job does not start on money that an open call holds", async () => {
    await using team = await start();
    const key = await team.createKey({ budget_usd: 4 });
    team.sim.script({ delayMs: 20_000 });
    const leave = new AbortController();
    const open = team.call(key, { max_tokens: 60_000 }, { signal: leave.signal }).catch(() => {});
    await eventually(() => team.sim.requests.length);
    const sdks = sdksOf(team.url, key.key);
    await createBatch(sdks, LINES);
    await eventually(() => team.sim.requests.length > 1 || team.sim.jobs.all.length, 20_000);
    expect(team.sim.jobs.all).toEqual([]);
    leave.abort();
    await open;
  });

  test.each([
    ["is refused", (team) => team.sim.failControlPlane({ type: "ValidationException" })],
    ["fails", async (team) => Object.assign(await jobOf(team), { status: "Failed" })],
  ])("a job that %s gives it back", async (_, fail) => {
    await using team = await start();
    const key = await team.createKey({ budget_usd: 5 });
    const sdks = sdksOf(team.url, key.key);
    const [, made] = await Promise.all([fail(team), createBatch(sdks, LINES)]);
    await ended(sdks, made);
    expect(await inTurn(team, key, 4)).toEqual([200, 200, 200, 200]);
  });

  test("it follows a key to its new team, and both teams get it back", async () => {
    await using team = await start();
    const [owner, stays] = await twoKeys(team, { budget_usd: 5 });
    const next = await team.createTeam({ name: "next", budget_usd: 5 });
    const joined = await team.createKey({ team: next.id });
    const sdks = sdksOf(team.url, owner.key);
    const made = await createBatch(sdks, LINES);
    const job = await jobOf(team);
    await team.admin("PATCH", `keys/${owner.id}`, { team: next.id });
    let polls = 0;
    team.sim.jobs.onOperation = () => void polls++;
    await eventually(() => polls > 2);
    expect(await inTurn(team, joined, 3)).toEqual([200, 200, HELD]);
    await team.sim.jobs.run(job);
    await ended(sdks, made);
    expect([await inTurn(team, stays, 4), await team.outcome(joined)]).toEqual([[200, 200, 200, 200], 200]);
  });

  test("it outlasts its process, and is never counted as spent", async () => {
    const env = { DATA_DIR: tempDir() };
    const first = await start(env);
    const key = await first.createKey({ budget_usd: 5 });
    await createBatch(sdksOf(first.url, key.key), LINES);
    await jobOf(first);
    await first.stop();
    // This one cannot reach the job, so the batch stays open.
    await using second = await startTeam({ ...env, BATCH_JOB_POLL_SECS: "60" });
    second.sim.respond(() => ({ usage: DEAR }));
    second.sim.failControlPlane({ type: "InternalServerException" });
    expect(await inTurn(second, key, 3)).toEqual([200, 200, HELD]);
    using _ = later(4.5 * 86_400_000);
    expect(await second.spent(key)).toBeCloseTo(1.98, 6);
  });

  /** While the lock is held, the gateway can read that file and cannot write it. */
  function lock(directory, name) {
    const database = new Database(join(directory, name));
    database.run("PRAGMA busy_timeout = 5000");
    database.run("BEGIN IMMEDIATE");
    return () => database.close();
  }

  test.each([
    ["before a slice is charged", false],
    ["after a slice is charged, and before its answers are stored", true],
  ])(
    "each line is charged once when the process is killed %s",
    async (_, isCharged) => {
      const env = { ...settings(), DATA_DIR: tempDir(), ADMIN_KEY };
      await using first = await startProcess({ env });
      script(first.sim);
      const client = clientOf(first.url);
      const { id } = await client.createTeam({ budget_usd: 100 });
      const key = await client.createKey({ team: id });
      const made = await createBatch(sdksOf(first.url, key.key), linesOf(230));
      const job = await jobOf(first);
      const inputs = await s3.keys("jobs", "files/");
      let unlock = lock(env.DATA_DIR, "gateway.sqlite");
      await first.sim.jobs.run(job);
      await eventually(async () => (await s3.keys("jobs", "files/")).length > inputs.length, 20_000);
      // Time to store the slice's answers, if nothing comes before that.
      await Bun.sleep(300);
      if (isCharged) {
        const unlockSpend = unlock;
        unlock = lock(env.DATA_DIR, "files.sqlite");
        unlockSpend();
        await eventually(() => client.spent(key), 20_000);
      }
      first.kill("SIGKILL");
      await first.exited;
      unlock();

      await using second = await startTeam({ ...env, ...first.sim.env });
      expect(answersOf(await ended(sdksOf(second.url, key.key), made))).toEqual(rightAnswers(230));
      const once = expect.closeTo(115 * COST, 6);
      expect([await second.spent(key), await second.spent({ id }), first.sim.requests]).toEqual([once, once, []]);
      expect(await second.usage("group_by=key")).toMatchObject([{ requests: 230, cost_usd: once }]);
    },
    PROCESS_TIMEOUT_MS,
  );
});
