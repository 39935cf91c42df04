import { GatewayError } from "../core/errors.ts";
import type { Caller } from "../core/exchange.ts";
import { OPERATOR } from "./auth.ts";

/** All that is needed to find a caller again. It holds no secret, and may be stored. */
export type Owner = Pick<Caller, "id" | "user" | "teamId">;

/** A batch job's part in its owner's budgets. Any process may repeat any step. */
export interface JobFunds {
  /** Sets the amount aside in each budget. False if one has no room for it, or has none any longer. */
  hold(usd: number): Promise<boolean>;
  /** Slices are charged in their order, and each counts once. */
  charge(slice: number, usd: number): Promise<void>;
  /** Gives back what is still held, in the owner's budgets and in these earlier ones. */
  release(budgets: string[]): Promise<void>;
}

/** For work that outlasts the request which began it. */
export interface Owners {
  /** The caller of one new request, with the rights that it has now. One who has none left has a `refusal`. */
  recall(owner: Owner): Promise<Caller>;
  /** The dollars that are left of each budget that holds for the owner, by the id of its key, member or team. */
  budgetsOf(owner: Owner): Promise<Map<string, number>>;
  fundsOf(owner: Owner, job: string): JobFunds;
  /** Whether such a request would also count against the budget of a user whom it names. */
  namesBudgetedUser(owner: Owner, headers: Headers, body: unknown): Promise<boolean>;
  /** Stores what has been charged so far. */
  flush(): Promise<unknown>;
}

export function unknownOwner(): GatewayError {
  return new GatewayError("unauthorized", "The API key is no longer valid.");
}

export const ONLY_OPERATOR: Owners = {
  recall: async ({ id }) => (id === OPERATOR.id ? OPERATOR : { id, refusal: unknownOwner() }),
  budgetsOf: async () => new Map(),
  fundsOf: () => ({ hold: async () => true, charge: async () => {}, release: async () => {} }),
  namesBudgetedUser: async () => false,
  flush: async () => {},
};
