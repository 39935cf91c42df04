#!/usr/bin/env bun
import { serve } from "./cli/serve.ts";
import { ConfigError } from "./config/tidy.ts";

try {
  await serve();
} catch (error) {
  if (!(error instanceof ConfigError)) throw error;
  console.error(`bedrock-gateway: ${(error as Error).message}`);
  process.exit(1);
}
