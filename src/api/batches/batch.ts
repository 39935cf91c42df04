// What is stored of a batch. Beside its record, its folder has each slice's requests and, once it is done, its results.
import { clock } from "../../core/clock.ts";
import type { ModelIds, Target } from "../../core/exchange.ts";
import type { Owner } from "../../http/owners.ts";
import type { Ref } from "../../stores/files/index.ts";
import type { Item, Vault } from "../../stores/files/vault.ts";

export const PREFIXES = { openai: "batch_", anthropic: "msgbatch_" };
export type Maker = keyof typeof PREFIXES;

/** The first task decides on a job and sees it through. Then comes one for each slice, and one that joins the results. */
export const FIRST_TASK = 1;
export const taskOfSlice = (slice: number): number => slice + 2;
export const sliceOfTask = (task: number): number => task - 2;

/** A line has a body, or else a problem. Its number is its place in what the client sent, from 1. */
export interface Line {
  number: number;
  customId: string | null;
  body?: string;
  problem?: string;
}

export type Outcome = "succeeded" | "errored" | "canceled" | "expired";
export const NO_TOKENS = { input: 0, cached: 0, output: 0, reasoning: 0 };

export interface Result {
  outcome: Outcome;
  /** Its line in the client's results or, if that is large, the part of the batch's folder that holds it. */
  text?: string;
  part?: string;
  tokens?: typeof NO_TOKENS;
}

/** Why no more lines may start. */
export interface Stop {
  status: "cancelled" | "expired" | "failed";
  code: string;
  message: string;
}

export interface Job {
  /** Also its idempotency token. */
  name: string;
  target: Target;
  bucket: string;
  roleArn: string;
  model: ModelIds;
  format: "Converse" | "InvokeModel";
  /** The most that it can cost, if that is known, and the budgets in which that may be held. */
  mostUsd: number | null;
  budgets: string[];
  /** Counted before each try, so above 1 the job may exist even though Bedrock now refuses. */
  creations: number;
  arn?: string;
  /** Set when Bedrock has ended it. */
  answered?: number;
  /** For each slice that has been read and charged, the part with its results and how many there are. */
  collected: { part: string; count: number }[];
}

export interface BatchRecord {
  maker: Maker;
  endpoint: string;
  holder: Owner;
  /** Sent with every line. */
  headers: Record<string, string>;
  inputFileId?: string;
  metadata?: Record<string, string> | null;
  outputLifeMs: number;
  /** The one that most lines name. */
  model?: string;
  total: number;
  /** 0 while it is a draft, which no client sees. */
  slices: number;
  /** By slice, the part with its results. The first to be entered stands, and so each result counts once. */
  done: Record<number, string>;
  counts: Record<Outcome, number>;
  tokens: typeof NO_TOKENS;
  deadline: number;
  /** Noted before a job's input is written there, so that only this bucket has to be cleared. */
  jobBucket?: string;
  job?: Job;
  /** Its slices may be run: it has no job, or no longer. */
  isHandedOut?: boolean;
  stop?: Stop & { at: number };
  finalizingAt?: number;
  outputs?: { results?: string; errors?: string };
  endedAt?: number;
}

export type Batch = Item<BatchRecord>;

export const CANCELLED: Stop = { status: "cancelled", code: "batch_cancelled", message: "The batch was cancelled." };
export const EXPIRED: Stop = {
  status: "expired",
  code: "batch_expired",
  message: "The batch's completion window ended.",
};

export function failure({ code, message }: { code: string; message: string }): Stop {
  return { status: "failed", code, message };
}

/** The first reason stands. A batch whose lines have all been run is past stopping. */
export function stopBatch(vault: Vault, ref: Ref, stop: Stop): Promise<Batch | undefined> {
  return vault.change<BatchRecord>(ref, ({ value }) => {
    if (value.stop ?? value.finalizingAt) return false;
    value.stop = { ...stop, at: clock.now() };
    return true;
  });
}

export const requestsPart = (slice: number): string => `requests-${slice}`;
export const newPart = (): string => crypto.randomUUID().slice(-12);

export async function writePart(vault: Vault, batch: Batch, part: string, value: unknown): Promise<number> {
  const bytes = Buffer.from(JSON.stringify(value));
  await vault.write(batch, part, [bytes]);
  return bytes.length;
}

export async function readPart<Value>(vault: Vault, batch: Batch, part: string): Promise<Value> {
  return JSON.parse(`${await vault.read(batch, part)}`);
}
