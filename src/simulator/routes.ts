import { unescape as percentDecode } from "node:querystring";
import { chatCompletions } from "./mantle/chat.ts";
import { responses } from "./mantle/responses.ts";
import { converse } from "./operations/converse.ts";
import { countTokensOperation } from "./operations/count-tokens.ts";
import { invoke } from "./operations/invoke.ts";
import type { Operation } from "./operations/operation.ts";

export interface Route {
  operation: string;
  modelId: string;
  service: "bedrock" | "bedrock-mantle";
  /** Absent on the control plane. */
  accept?: Operation;
}

const MANTLE_PATH = /^(?:\/openai)?\/v1\/(responses|chat\/completions)$/;
const RUNTIME = new Map<string, Operation>([
  ["converse", converse],
  ["converse-stream", converse],
  ["invoke", invoke],
  ["invoke-with-response-stream", invoke],
  ["count-tokens", countTokensOperation],
]);

export function findRoute(method: string, path: string): Route | undefined {
  const [pathname = ""] = path.split("?");
  const [, root, encodedId = "", operation = "", surplus] = pathname.split("/");
  const named = { modelId: percentDecode(encodedId), service: "bedrock" } as const;
  const mantle = method === "POST" && MANTLE_PATH.exec(pathname);
  if (mantle) {
    const isChat = mantle[1] !== "responses";
    const operation = isChat ? "chat-completions" : "responses";
    return { operation, modelId: "", service: "bedrock-mantle", accept: isChat ? chatCompletions : responses };
  }
  if (method === "POST") {
    const accept = root === "model" && surplus === undefined ? RUNTIME.get(operation) : undefined;
    return accept && { ...named, operation, accept };
  }
  if (method !== "GET" || operation) return undefined;
  if (pathname === "/foundation-models") return { ...named, operation: "list-foundation-models" };
  if (root !== "inference-profiles") return undefined;
  return { ...named, operation: encodedId ? "get-inference-profile" : "list-inference-profiles" };
}
