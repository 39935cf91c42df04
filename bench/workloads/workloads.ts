import type { Workload } from "./job.ts";
import { noisePng } from "./png.ts";
import { agentPrompt, oneLine, tools } from "./prompts.ts";
import { chineseProse, chineseWords, words } from "./prose.ts";

const small = (): Workload => ({ prompt: oneLine(false), reply: { text: words(12) }, clients: 32, unit: "request" });

function burst(reply: Workload["reply"], prompt = oneLine(true), clients = 16): Workload {
  return { prompt, reply, clients, unit: "stream" };
}

function agent(prompt = agentPrompt(40), clients = 8): Workload {
  return { prompt, reply: { text: words(50) }, clients, unit: "request" };
}

function images(megabytes: number): Workload {
  const pngs = ["a", "b", "c", "d"].map((seed) => noisePng((megabytes * 1e6) / 4, seed));
  return {
    ...small(),
    prompt: { turns: [{ role: "user", text: "Compare them.", images: pngs }], stream: false },
    clients: 2,
  };
}

function argumentDeltas(count: number): string[] {
  return ['{"path":"', ...words(count - 2).map((word) => JSON.stringify(word).slice(1, -1)), '"}'];
}

/** Built on demand, since some are large. */
export const WORKLOADS = {
  small,
  burst: () => burst({ text: words(500) }),
  paced: () => ({ prompt: oneLine(true), reply: { text: words(100) }, clients: 200, paceMs: 20, unit: "delta" }),
  agent: () => agent(),
  "tool-deltas": () => burst({ toolArguments: argumentDeltas(500) }, { ...oneLine(true), tools: tools(1) }),
  "reasoning-deltas": () => burst({ reasoning: words(490), text: words(10) }, { ...oneLine(true), reasons: true }),
  "chinese-burst": () => burst({ text: chineseWords(500) }),
  "chinese-agent": () => agent(agentPrompt(40, chineseProse)),
  "history-200kb": () => agent(agentPrompt(40), 2),
  "history-2mb": () => agent(agentPrompt(490), 2),
  "images-1.5mb": () => images(1.5),
  "images-15mb": () => images(15),
  "deltas-10k": () => burst({ text: words(10_000) }, oneLine(true), 2),
  "deltas-100k": () => burst({ text: words(100_000) }, oneLine(true), 2),
} satisfies Record<string, () => Workload>;

export type WorkloadName = keyof typeof WORKLOADS;
