import { type Static, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import type { Block, Message } from "../../conversation/conversation.ts";
import { isSignedReasoning } from "../../conversation/events.ts";
import { type JsonObject, tryParse } from "../../json/json.ts";

// A Chat client is shown no searches, and sends back one message for all the rounds of a reply. If that reply ends in a
// call of its own tools, the model must see them again, so the call's id carries where they stood.

const MARK = "__ws1_";
/** Far more than a reply's searches need, and less than an id may have. */
const MAX_TRAIL_CHARS = 60_000;

const TrailSchema = Type.Array(
  Type.Object({
    searches: Type.Array(Type.Tuple([Type.String(), Type.String()])),
    /** The signed reasoning blocks and the characters of text before them. Absent in the round of the client's call. */
    after: Type.Optional(Type.Tuple([Type.Integer({ minimum: 0 }), Type.Integer({ minimum: 0 })])),
  }),
);

/** For each round, the ids and queries of its searches. */
export type Trail = Static<typeof TrailSchema>;

export function idWithTrail(id: string, trail: Trail): string {
  const packed = Buffer.from(JSON.stringify(trail)).toString("base64url");
  return trail.length > 0 && packed.length <= MAX_TRAIL_CHARS ? id + MARK + packed : id;
}

export function isSigned({ reasoningContent }: Block): boolean {
  return isSignedReasoning(reasoningContent);
}

/** Takes the trails out of the ids, and puts each search back in its place as a block that `past` explains. */
export function withTrailsLaidOut(messages: Message[], past: Map<Block, JsonObject>): Message[] {
  const laidOut: Message[] = [];
  let turnStart = 0;
  for (const message of messages) {
    const { role, content } = message;
    let trail: Trail | undefined;
    for (const { toolUse, toolResult } of content) {
      const named = toolUse ?? toolResult;
      if (!named?.toolUseId.includes(MARK)) continue;
      const [id = "", packed = ""] = named.toolUseId.split(MARK, 2);
      named.toolUseId = id;
      if (toolUse && role === "assistant") trail ??= unpacked(packed);
    }
    if (!trail) {
      laidOut.push(message);
      if (role !== "assistant") turnStart = laidOut.length;
      continue;
    }
    // A client that sends items has split the turn into several messages.
    const blocks = [...laidOut.splice(turnStart), message].flatMap((part) => part.content);
    turnStart = laidOut.push({ role, content: layOut(blocks, trail, past) });
  }
  return laidOut;
}

/** Undefined for one that the client has cut short. */
function unpacked(packed: string): Trail | undefined {
  const trail = tryParse(Buffer.from(packed, "base64url").toString());
  return Value.Check(TrailSchema, trail) ? trail : undefined;
}

function layOut(blocks: Block[], trail: Trail, past: Map<Block, JsonObject>): Block[] {
  const firstCall = blocks.findIndex(({ toolUse }) => toolUse);
  const before = blocks.slice(0, firstCall);
  const reasoning = before.filter(isSigned);
  const text = before.map((block) => block.text ?? "").join("");
  let [thoughts, chars] = [0, 0];
  const saidUpTo = (thoughtsEnd: number, charsEnd: number): Block[] => {
    const said = [...reasoning.slice(thoughts, thoughtsEnd), { text: text.slice(chars, charsEnd) }];
    [thoughts, chars] = [Math.max(thoughts, thoughtsEnd), Math.max(chars, charsEnd)];
    return said;
  };
  const standIns = ({ searches }: Trail[number]): Block[] =>
    searches.map(([id, query]) => {
      const block = { text: "" };
      past.set(block, { type: "web_search_call", id: `ws_${id}`, action: { query } });
      return block;
    });
  return [
    ...before.filter((block) => block.text === undefined && !isSigned(block)),
    ...trail.flatMap((round) => (round.after ? [...saidUpTo(...round.after), ...standIns(round)] : [])),
    ...saidUpTo(reasoning.length, text.length),
    ...blocks.slice(firstCall),
    ...trail.filter(({ after }) => !after).flatMap(standIns),
  ];
}
