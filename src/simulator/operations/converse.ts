import type { Call } from "../call.ts";
import { ConverseRequest } from "../converse-request.ts";
import { refuse } from "../errors.ts";
import { resolveReply } from "../reply/reply.ts";
import { validate } from "../rules/validate.ts";
import { checkShape, serviceWording } from "../shape.ts";
import { renderConverseBody, renderConverseFrames } from "../wire/converse.ts";
import { EVENT_STREAM } from "../wire/frames.ts";
import type { Operation } from "./operation.ts";

export const converse: Operation = ({ operation, modelId, region, body, raw }, account) => {
  const request = checkShape(ConverseRequest, body, serviceWording);
  const model = account.models.findInvocable(modelId);
  if (model.kind !== "text") refuse("This action doesn't support the model that you provided.");
  const call: Call = { account, model, region, request, lane: "converse", streamed: operation === "converse-stream" };
  validate(call);
  return (script) => {
    const reply = resolveReply(script, call, raw);
    return call.streamed
      ? { usage: reply.usage, format: EVENT_STREAM, frames: renderConverseFrames(reply, request) }
      : { usage: reply.usage, body: renderConverseBody(reply, request) };
  };
};
