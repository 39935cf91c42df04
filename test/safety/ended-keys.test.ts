import { describe, expect, test } from "bun:test";
import { createBatch, linesOf } from "../api/batches/support.ts";
import { later, sdksOf } from "../api/files/support.ts";
import { ANSWER, APIS, ON, search } from "../search/asking.ts";
import { eventually, NOVA, SONNET, sseEvents } from "../support/harness.ts";
import { COST, startTeam, USAGE } from "../teams/team.ts";

const SEARCH_USD = 0.007;
/** A longer jump of the clock would make a background response seem abandoned. */
const LIFE_MS = 20_000;
const ASKED = { model: SONNET, input: "When is high tide?", background: true, max_output_tokens: 500 };
const SEARCHING = { answer: [search("tides")], usage: USAGE };
/** Long enough for a key to be ended meanwhile. */
const SLOW = { delayMs: 700 };

const revoke = async (team) => void (await team.admin("DELETE", `keys/${team.key.id}`));
const ENDINGS = [
  ["has been revoked", revoke],
  ["expired at", () => later(LIFE_MS)],
];

async function start(fields = {}, env = {}, options = {}) {
  const team = await startTeam({ ...ON, ...env }, options);
  const key = await team.createKey({ expires_at: new Date(Date.now() + LIFE_MS).toISOString(), ...fields });
  return { ...team, ...sdksOf(team.url, key.key), key };
}

/** Its key can no longer poll it, so the stream that was opened before tells how it ends. */
async function inBackground({ send, key }, body = {}) {
  const response = await send(key.key, "POST", "/v1/responses", { ...ASKED, stream: true, ...body });
  return { ending: sseEvents(response).then((all) => all.at(-1).data.response) };
}

describe.each(ENDINGS)("a key that %s", (message, end) => {
  const failed = { status: "failed", error: { message: expect.stringContaining(message) } };

  describe.each(APIS)("on %s", (_, { ask }) => {
    test.each([false, true])("gets no round after its search, and pays for both (stream: %p)", async (stream) => {
      await using team = await start();
      team.sim.script(SEARCHING, { answer: ANSWER });
      team.sim.web.respond = () => SLOW;
      const outcome = ask(team, { stream }).then(
        ({ raw }) => raw.error?.message,
        (error) => error.message,
      );
      await eventually(() => team.sim.web.searches.length);
      using _ = await end(team);
      expect(await outcome).toContain(message);
      expect([team.sim.requests.length, await team.spent(team.key)]).toEqual([1, expect.closeTo(COST + SEARCH_USD, 6)]);
    });
  });

  test("finishes the call under way in the background, and makes no search", async () => {
    await using team = await start({ budget_usd: 5 });
    team.sim.script({ ...SEARCHING, ...SLOW }, { answer: ANSWER });
    const { ending } = await inBackground(team, { tools: [{ type: "web_search" }] });
    await eventually(() => team.sim.requests.length);
    using _ = await end(team);
    expect(await ending).toMatchObject(failed);
    expect([team.sim.requests.length, team.sim.web.searches]).toEqual([1, []]);
    expect(await eventually(() => team.spent(team.key))).toBeCloseTo(COST, 6);
  });

  test("makes no call for a background response that waited in the queue", async () => {
    await using team = await start({ max_concurrent: 1 });
    team.sim.respond(() => ({ usage: USAGE, ...SLOW }));
    const all = [await inBackground(team), await inBackground(team), await inBackground(team)];
    using _ = await end(team);
    expect(await Promise.all(all.map(({ ending }) => ending))).toMatchObject([{ status: "completed" }, failed, failed]);
    expect([team.sim.requests.length, await team.spent(team.key)]).toEqual([1, expect.closeTo(COST, 6)]);
  });

  test.each([SONNET, "chained"])("gets no retry and no fallback of %s", async (model) => {
    const files = {
      "models.toml": `extends = "builtin"\n[[alias]]\nfrom = "chained"\nto = "${SONNET}"\nfallbacks = ["${NOVA}"]`,
    };
    await using team = await start({}, {}, { files });
    team.sim.script({ error: { type: "ServiceUnavailableException" }, ...SLOW });
    const { ending } = await inBackground(team, { model });
    await eventually(() => team.sim.requests.length);
    using _ = await end(team);
    expect([await ending, team.sim.requests.length]).toMatchObject([failed, 1]);
  });
});

test("a reply goes on when its key has only a new secret, as a batch does", async () => {
  await using team = await start();
  team.sim.script({ ...SEARCHING, ...SLOW }, { answer: ANSWER });
  const { ending } = await inBackground(team, { tools: [{ type: "web_search" }] });
  await team.admin("POST", `keys/${team.key.id}/rotate`, { grace_secs: 0 });
  expect((await ending).status).toBe("completed");
});

test("a batch whose last line is refused its retry stops as failed", async () => {
  await using team = await start();
  team.sim.script({ error: { type: "ServiceUnavailableException" }, delayMs: 300 });
  await createBatch(team, linesOf(1));
  await eventually(() => team.sim.requests.length);
  await revoke(team);
  expect(await eventually(() => team.logs("batch ended")[0])).toMatchObject({ stopped: "unauthorized", succeeded: 0 });
  expect(team.sim.requests).toHaveLength(1);
});
