import type { Script, SimulatedRequest } from "./script.ts";

export const DEMO_MODEL = "claude-sonnet-4-5";

/** Each becomes a key, with conversations of this length under a system prompt of this size. */
const TEAMS = [
  { key: { name: "coding-agent", budget_usd: 200 }, model: DEMO_MODEL, conversations: 4, turns: 8, rules: 900 },
  { key: { name: "support-bot", rpm: 600 }, model: "claude-haiku-4-5", conversations: 6, turns: 4, rules: 500 },
  { key: { name: "nightly-batch" }, model: "us.amazon.nova-pro-v1:0", conversations: 12, turns: 1, rules: 40 },
];

type Team = (typeof TEAMS)[number];

const MARK = "[demo traffic]";
const SENTENCE = "This reply is simulated. ";

/** Longer and slower replies for the traffic below, and readable pacing for everyone else's. */
export function demoScript({ raw }: SimulatedRequest): Script {
  if (!raw.includes(MARK)) return { paceMs: 25 };
  const size = Bun.hash.crc32(raw) % 60;
  return { delayMs: 20 + size, blocks: [{ text: [SENTENCE.repeat(20 + size)] }] };
}

/** Creates a few keys and holds conversations with them, through the gateway's own API, as an operator's teams would. */
export async function sendDemoTraffic(url: string, adminKey: string): Promise<void> {
  async function post(path: string, key: string, body: object, succeeds = true): Promise<string> {
    const response = await fetch(url + path, {
      method: "POST",
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (response.ok !== succeeds) throw new Error(`POST ${path} answered ${response.status}: ${text}`);
    return text;
  }

  async function converse({ model, turns, rules }: Team, key: string, topic: number): Promise<void> {
    const system = `${MARK} ${"Follow the team's conventions, and answer plainly. ".repeat(rules)}`;
    const messages: object[] = [{ role: "system", content: system }];
    for (let turn = 1; turn <= turns; turn++) {
      messages.push({ role: "user", content: `Topic ${topic}, step ${turn}. ${"Here is more context. ".repeat(150)}` });
      await post("/v1/chat/completions", key, { model, messages, stream: turns > 1 });
      messages.push({ role: "assistant", content: SENTENCE.repeat(40) });
    }
  }

  async function run(team: Team): Promise<void> {
    const { key } = JSON.parse(await post("/admin/keys", adminKey, team.key));
    await Promise.all(Array.from({ length: team.conversations }, (_, topic) => converse(team, key, topic)));
    // One mistake each, so that the page has errors to show.
    const messages = [{ role: "user", content: "Hello" }];
    await post("/v1/chat/completions", key, { model: `${team.key.name}-typo`, messages }, false);
  }

  await Promise.all(TEAMS.map(run));
}
