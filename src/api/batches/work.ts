import { clock } from "../../core/clock.ts";
import { GatewayError } from "../../core/errors.ts";
import type { Log } from "../../core/log.ts";
import type { JobFunds } from "../../http/owners.ts";
import type { FileStore } from "../../stores/files/file-store.ts";
import type { Vault } from "../../stores/files/vault.ts";
import type { Services } from "../shared/services.ts";
import { type Batch, type BatchRecord, failure, newPart, type Result, type Stop, stopBatch } from "./batch.ts";

/** A larger result is stored by itself, so that neither memory nor the index holds a slice full of them. */
const MAX_INLINE_CHARS = 64 * 1024;
const STORE_RETRY_MS = 500;

/** This process's hold on one task of a batch. */
export class Work {
  readonly #halt = new AbortController();
  readonly #stop = new AbortController();
  /** The process is shutting down, or another has the task now. */
  readonly halted = this.#halt.signal;
  /** Either that, or the batch has been stopped. */
  readonly interrupted = this.#stop.signal;
  readonly vault: Vault;
  /** Those of the batch's job. */
  readonly funds: JobFunds;
  stop: Stop | undefined;

  constructor(
    readonly services: Services,
    readonly store: FileStore,
    readonly log: Log,
    public batch: Batch,
    readonly task: number,
  ) {
    this.vault = store.vault;
    this.funds = services.owners.fundsOf(batch.value.holder, batch.id);
    this.hear(batch);
  }

  halt(): void {
    this.#halt.abort();
    this.#stop.abort();
  }

  hear(batch: Batch | undefined): void {
    if (!batch) {
      this.halt();
      return;
    }
    if (batch.version > this.batch.version) this.batch = batch;
    this.stop ??= batch.value.stop;
    if (this.stop) this.#stop.abort();
  }

  async stopBatch(stop: Stop): Promise<void> {
    this.hear(await this.persist(() => stopBatch(this.vault, this.batch, stop)));
  }

  /** `edit` returns false to change nothing. Returns whether it was stored. */
  async change(edit: (record: BatchRecord, batch: Batch) => unknown): Promise<boolean> {
    let isChanged = false;
    const latest = await this.vault.change<BatchRecord>(this.batch, (batch) => {
      isChanged = edit(batch.value, batch) !== false;
      return isChanged;
    });
    this.hear(latest);
    if (!latest) this.halted.throwIfAborted();
    return isChanged;
  }

  /** Waits out a store that is down, for what has been paid for. `step` must be safe to repeat. */
  async persist<Value>(step: () => Promise<Value>): Promise<Value> {
    for (;;) {
      try {
        return await step();
      } catch (error) {
        if (this.halted.aborted || !(error instanceof GatewayError)) throw error;
        await pause(STORE_RETRY_MS, this.halted);
      }
    }
  }

  async compact(result: Result): Promise<Result> {
    const { text = "", ...rest } = result;
    if (text.length <= MAX_INLINE_CHARS) return result;
    const [part, bytes] = [newPart(), Buffer.from(text)];
    await this.persist(() => this.vault.write(this.batch, part, [bytes]));
    await this.persist(() => this.change((_record, batch) => (batch.bytes += bytes.length)));
    await this.persist(() => this.stopIfFull());
    return { ...rest, part };
  }

  /** A result that has been paid for is always kept, but no more are begun. */
  async stopIfFull(): Promise<void> {
    const { vault, batch } = this;
    if (this.stop || (await vault.index.rows.usedBy(batch.owner)) <= (await vault.roomFor(batch))) return;
    await this.stopBatch(failure(vault.noRoom()));
  }
}

/** Ends early at the signal. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const end = (): void => {
      alarm.close();
      signal.removeEventListener("abort", end);
      resolve();
    };
    const alarm = clock.after(ms, end);
    signal.addEventListener("abort", end);
  });
}
