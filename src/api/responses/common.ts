import { GatewayError } from "../../core/errors.ts";
import { openAiError } from "../../http/dialects.ts";
import type { RouteContext } from "../../http/route.ts";
import type { Services } from "../shared/services.ts";
import { Archive } from "./archive.ts";

/** Of the routes under /responses. */
export const COMMON = { api: "responses", dialect: openAiError };

export function archiveOf({ responseStore, config }: Services, { exchange }: RouteContext): Archive {
  return new Archive(responseStore, exchange, config.settings);
}

export function notStored(): GatewayError {
  return new GatewayError("not_found", "No response with that id is stored for this key.");
}
