import type { Capability, ModelEntry, ModelParams, ModelsFile } from "../config/files/models.ts";
import type { ModelTraits } from "./model.ts";

/** Looks a model up in models.toml. */
export function traitsOf(file: ModelsFile, matchId: string, callId: string): ModelTraits {
  const all = file.model ?? [];
  const applying = all.filter(({ match }) => match !== "default" && matchId.includes(match));
  const source = mostSpecific(applying.filter((entry) => entry.params));
  const defaults = all.find(({ match }) => match === "default")?.params;
  const params: ModelParams = { ...defaults, ...source?.params };
  params.budget_ratios = { ...defaults?.budget_ratios, ...params.budget_ratios };
  // Mantle's ids are prefixes of the runtime's, so only an exact match may choose a backend.
  if (source?.match !== callId.toLowerCase()) {
    params.chat_backend = params.responses_backend = params.available_regions = undefined;
  }
  const denied = applying.flatMap((entry) => entry.deny ?? []);
  const granted = applying.flatMap((entry) => entry.capabilities ?? []).filter((name) => !denied.includes(name));
  // Both of these paths sign their reasoning, and refuse a tool loop that does not return it.
  if (["budget_tokens", "adaptive_thinking"].includes(params.reasoning_path ?? "")) granted.push("signed_reasoning");
  const entries = new Set([...(source ? [source] : []), ...applying].map(({ match }) => match));
  return { entries: [...entries], capabilities: new Set(granted as Capability[]), params };
}

function mostSpecific(entries: ModelEntry[]): ModelEntry | undefined {
  return entries.find(({ match }) => !entries.some((other) => other.match !== match && other.match.includes(match)));
}

export type Alias = NonNullable<ModelsFile["alias"]>[number];

export function exactAlias(file: ModelsFile, name: string): Alias | undefined {
  const lowerCase = name.toLowerCase();
  return file.alias?.find(({ from }) => from === lowerCase);
}

/** An alias whose `from` ends in `*` takes any rest, which fills a `*` in its `to`. */
export function wildcardAlias(file: ModelsFile, name: string): Alias | undefined {
  const alias = file.alias?.find(({ from }) => from.endsWith("*") && name.toLowerCase().startsWith(from.slice(0, -1)));
  return alias && { ...alias, to: alias.to.replace("*", () => name.slice(alias.from.length - 1)) };
}
