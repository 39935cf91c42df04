import type { ModelIds } from "../../core/exchange.ts";
import type { Usage } from "../../core/usage.ts";
import { CACHE_MS } from "../conversation.ts";
import { Account } from "./account.ts";
import type { Kind } from "./kind.ts";
import type { Sighting } from "./sighting.ts";
import type { Turn } from "./turn.ts";

/** How a call went. Places in its prompt are counts of blocks. */
export interface Outcome {
  model: ModelIds;
  quotaId: string;
  usage: Usage;
  /** The hash by which other processes know the conversation, if there are several targets. */
  conversation: number | undefined;
}

/** What a call asked Bedrock to keep. */
export interface Written {
  end: number;
  hourEnd: number;
  lifeMs: number;
}

/** Adds a call to its kind's account, and remembers it for the conversation's next request. */
export function learn(sighting: Sighting, written: Written, outcome: Outcome): void {
  const { memory, outline, continued, common } = sighting;
  const { chain, head } = outline.print;
  // Tools or a system prompt that come only once need no account of their own.
  const narrowed = (wider: Kind, end: number): Kind =>
    common >= end ? memory.openKind(chain[end - 1] as number, wider) : wider;
  const ofTools = narrowed(memory.traffic, 1);
  const kind = head > 1 ? narrowed(ofTools, head) : ofTools;
  new Account(sighting, kind, outcome.usage).count(outcome.quotaId);

  memory.keepTurn(turnOf(sighting, kind, written, outcome), anchorsOf(sighting), outcome.conversation);
  // After a change of model or tools, the client may go back to the request before.
  if (continued && common > 0) memory.drop(continued);
}

/** The hashes by which a later prompt finds this one: where it is likely to part from it, and its landmarks. */
function anchorsOf({ outline, base, common, length, continued }: Sighting): number[] {
  const { print, landmarks } = outline;
  const ends = [1, 2, 3, print.head, print.head + 1, base, common, length - 1, length];
  const prefixes = ends.flatMap((end) => print.chain[end - 1] ?? []);
  // The reply before a first question is an example that other conversations have too.
  const marks = landmarks.slice(0, continued ? 2 : 1).map(({ hash }) => hash);
  return [...new Set([...prefixes, ...marks, print.opening])];
}

function turnOf(sighting: Sighting, kind: Kind, written: Written, { model, quotaId, usage }: Outcome): Turn {
  const { previous, continued, common, at, readsBriefPart } = sighting;
  const stepMs = continued && (at - continued.usedAt) / sighting.steps;
  const keptHour = previous && sighting.pauseMs < CACHE_MS["1h"] ? Math.min(previous.hourEnd, common) : 0;
  return {
    quotaId,
    tokens: usage.estimated && written.end > 0 ? usage.prompt : usage.cacheRead + usage.cacheWrite,
    usedAt: at,
    lifeMs: Math.min(written.lifeMs, readsBriefPart ? CACHE_MS["5m"] : written.lifeMs),
    print: sighting.outline.print,
    model: { callId: model.callId, matchId: model.matchId },
    promptTokens: usage.prompt,
    isEstimated: usage.estimated === true,
    kind,
    stage: sighting.stage,
    base: sighting.base,
    written: written.end,
    hourEnd: Math.max(keptHour, readsBriefPart ? 0 : written.hourEnd),
    cuts: continued ? sighting.cuts.with(-1, sighting.cutShownBy(usage)) : [],
    paceMs: stepMs === undefined ? undefined : Math.min(stepMs, 2 * (continued?.paceMs || stepMs)),
    hasReturned: false,
  };
}
