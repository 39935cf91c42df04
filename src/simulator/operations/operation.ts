import type { Account } from "../call.ts";
import type { Script, SimulatedRequest } from "../script.ts";
import type { Rendered } from "../wire/delivery.ts";

/** Throws if Bedrock would refuse the request; otherwise returns the function that answers it. */
export type Operation = (record: SimulatedRequest, account: Account) => (script: Script) => Rendered;
