export { type Credentials, DEFAULT_CREDENTIALS } from "./auth.ts";
export { CACHE_LOOK_BACK } from "./cache.ts";
export { type ApplicationProfile, type Model, type ModelOverride, ModelTable } from "./models.ts";
export { embeddingOf } from "./operations/embeddings.ts";
export { signReasoning } from "./reasoning-signature.ts";
export type { Fault, Script, ScriptBlock, ScriptedError, SimulatedRequest, Usage } from "./script.ts";
export { APPLICATION_PROFILE_ARN, type Simulator, type SimulatorOptions, startSimulator } from "./simulator.ts";
export { countBlockTokens, countPromptTokens, countTokens, promptBlocks } from "./tokens.ts";
export { converseBody, converseFrames, invokeBody, invokeFrames } from "./wire/prebuilt.ts";
