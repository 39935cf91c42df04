import type { Visit } from "./traffic.ts";

export type Outcome = "right" | "failed cleanly" | "left" | "lost" | "wrong success";

const ERROR = /"error":\{|"type":"error"/;

/** A request is lost if its client is told neither a result nor an error, or if it fails though Bedrock did not. */
export function outcomeOf({ job, claimsSuccess }: Visit, status: number, reply: string, metFault: boolean): Outcome {
  if (ERROR.test(reply)) return metFault ? "failed cleanly" : "lost";
  try {
    if (status !== 200 || !claimsSuccess(reply)) return "lost";
    return job.isRight(reply) ? "right" : "wrong success";
  } catch {
    return "lost"; // Not even JSON.
  }
}
