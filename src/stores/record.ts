import { GatewayError } from "../core/errors.ts";
import { refuseNewerValue } from "./format.ts";
import type { ResponseStore } from "./response-store.ts";

/** A small JSON value among the stored responses, which several processes may change. It states its format. */
export class StoredRecord<Value extends object> {
  constructor(
    private readonly store: ResponseStore,
    private readonly owner: string,
    readonly id: string,
    private readonly format: number,
  ) {}

  /** For the `put` that creates it. */
  bytesOf(value: Value): Buffer {
    return Buffer.from(JSON.stringify({ ...value, format: this.format }));
  }

  async read(admit: (bytes: number) => void = () => {}): Promise<Value | undefined> {
    const [found] = await this.store.get(this.owner, [this.id], admit);
    return found && this.#parse(found.bytes);
  }

  /** `change` may run more than once, and returns nothing to leave the value alone. Resolves to what is then stored. */
  async update(change: (value: Value) => Value | undefined): Promise<Value | undefined> {
    let latest: Value | undefined;
    const exists = await this.store.update(this.owner, this.id, (bytes) => {
      const value = this.#parse(bytes);
      const changed = change(value);
      latest = changed ?? value;
      return changed && this.bytesOf(changed);
    });
    return exists ? latest : undefined;
  }

  #parse(bytes: Buffer): Value {
    const value = JSON.parse(bytes.toString());
    refuseNewerValue(value.format, this.format, "This");
    return value;
  }
}

export function notStorable(what: string): GatewayError {
  return new GatewayError(
    "server_is_overloaded",
    `${what} could not be stored. The store is down, or has no room for it.`,
  );
}
