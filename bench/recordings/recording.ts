import { join } from "node:path";
import type { Take } from "../rig/upstream.ts";

/** One exchange with Bedrock or the simulator, as kept in `<operation>/<name>.json`. */
export interface Recording {
  source: unknown;
  operation: string;
  modelId: string;
  request: object;
  status: number;
  headers: Record<string, string>;
  bodyBase64: string;
}

export const FIXTURES = join(import.meta.dir, "../fixtures");

export const recordingsLabel = (): string =>
  process.env.RECORDINGS_DIR ? "the recordings in RECORDINGS_DIR" : "fixtures recorded from the simulator";

/** The streams of one operation that ran to their end. */
export async function recordedStreams(operation: string): Promise<Take[]> {
  const cwd = join(process.env.RECORDINGS_DIR || FIXTURES, operation);
  const files = [...new Bun.Glob("*.json").scanSync({ cwd, absolute: true })].sort();
  const recordings = await Promise.all(files.map((file): Promise<Recording> => Bun.file(file).json()));
  return recordings
    .filter(({ status }) => status === 200)
    .map(({ headers, bodyBase64 }) => ({ operation, headers, body: Buffer.from(bodyBase64, "base64") }))
    .filter(({ body }) => !body.includes(":exception-type"));
}
