import type { Script, SimulatedRequest } from "./script.ts";

export const DEMO_MODEL = "claude-sonnet-4-5";
export const DEMO_MINUTES = 5;
/** The request id of all this traffic, and the start of its prompts. */
export const DEMO_MARK = "demo-traffic";

/** Each becomes a key, whose users hold conversations of so many turns under a system prompt of so many rules. */
const TEAMS = [
  {
    key: { name: "coding-agent", budget_usd: 50, budget_period: "day" },
    model: DEMO_MODEL,
    users: 3,
    turns: 12,
    rules: 900,
  },
  {
    key: { name: "support-bot", models: ["haiku"], budget_usd: 10, budget_period: "week", rpm: 600 },
    model: "claude-haiku-4-5",
    users: 4,
    turns: 4,
    rules: 500,
  },
  {
    key: { name: "nightly-batch", models: ["nova"], tpm: 5_000_000 },
    model: "us.amazon.nova-pro-v1:0",
    users: 2,
    turns: 1,
    rules: 40,
  },
];

type Team = (typeof TEAMS)[number];

const SENTENCE = "This reply is simulated. ";
const REFUSED_SHARE = 0.03;

const upTo = (most: number): number => Math.ceil(Math.random() * most);

/** Longer and slower replies for the traffic below, with a few refusals, and readable pacing for everyone else's. */
export function demoScript({ raw }: SimulatedRequest): Script {
  if (!raw.includes(DEMO_MARK)) return { paceMs: 25 };
  if (Math.random() < REFUSED_SHARE) return { error: { type: "ValidationException", message: "A simulated refusal." } };
  return { delayMs: 200 + raw.length / 100 + upTo(300), blocks: [{ text: [SENTENCE.repeat(20 + upTo(60))] }] };
}

/** Creates a few keys, and resolves while their users talk on, through the gateway's own API, for DEMO_MINUTES. */
export async function startDemoTraffic(url: string, adminKey: string): Promise<void> {
  const end = Date.now() + DEMO_MINUTES * 60_000;

  async function post(path: string, key: string, body: object): Promise<string> {
    const headers = { authorization: `Bearer ${key}`, "x-request-id": DEMO_MARK };
    return (await fetch(url + path, { method: "POST", headers, body: JSON.stringify(body) })).text();
  }

  async function converse({ model, turns, rules }: Team, key: string): Promise<void> {
    const system = `${DEMO_MARK}: ${"Follow the team's conventions, and answer plainly. ".repeat(rules)}`;
    const messages = [{ role: "system", content: system }];
    for (let turn = 0; turn < turns && Date.now() < end; turn++) {
      messages.push({ role: "user", content: `Case ${upTo(1e9)}. ${"Here is more context. ".repeat(upTo(600))}` });
      // It goes on whatever the answer, since the key may be revoked on the admin page, or the gateway stopping.
      await post("/v1/chat/completions", key, { model, messages, stream: true }).catch(() => {});
      messages.push({ role: "assistant", content: SENTENCE.repeat(40) });
      await Bun.sleep(upTo(3000));
    }
  }

  async function keepTalking(team: Team, key: string): Promise<void> {
    while (Date.now() < end) await converse(team, key);
  }

  for (const team of TEAMS) {
    const { key } = JSON.parse(await post("/admin/keys", adminKey, team.key));
    for (let user = 0; user < team.users; user++) void keepTalking(team, key);
  }
}
