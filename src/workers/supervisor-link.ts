import { Channel, type Message } from "./channel.ts";
import { type SupervisorCalls, WORKER_VARIABLE, type WorkerCalls } from "./protocol.ts";

export type SupervisorLink = Channel<WorkerCalls, SupervisorCalls>;

/** Undefined unless this process is a worker. */
export const supervisor = process.env[WORKER_VARIABLE] ? connect() : undefined;

function connect(): SupervisorLink {
  // Without a callback, a failed send is an uncaught error. The disconnect that follows deals with it.
  const link: SupervisorLink = new Channel((message) => process.send?.(message, () => {}), {});
  process.on("message", (message) => link.receive(message as Message));
  process.on("disconnect", () => link.close());
  return link;
}
