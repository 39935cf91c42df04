import { badRequest } from "../../core/errors.ts";

// Some clients write an option that is unset as an empty one.

export function wholeNumberIn(
  query: URLSearchParams,
  name: string,
  least: number,
  most = Infinity,
): number | undefined {
  const given = query.get(name);
  if (!given) return undefined;
  const value = Number(given);
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw badRequest(name, `must be a whole number from ${least}${most === Infinity ? "" : ` to ${most}`}`);
}

export function orderIn(query: URLSearchParams): "asc" | "desc" {
  const order = query.get("order") || "desc";
  if (order !== "asc" && order !== "desc") throw badRequest("order", "must be asc or desc");
  return order;
}
