import type { Route } from "../../server/route.ts";
import type { Services } from "../services.ts";

export function responsesRoutes(_services: Services): Route[] {
  return [];
}
