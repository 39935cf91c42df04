const SECRET = crypto.getRandomValues(Buffer.alloc(16));
const NONCE = Buffer.alloc(12);

/**
 * Stands for some bytes, and for those before them if `earlier` is their fingerprint. A match lets work be skipped, so
 * it must hold against a client who looks for collisions, which seeded hashes such as xxHash do not. This is GMAC under
 * a secret of the process: two inputs of a megabyte collide with a chance of 2^-112, however they were chosen. That
 * holds only while nobody sees a fingerprint, so one must never be logged, stored or sent.
 */
export function fingerprintOf(bytes: Uint8Array, earlier?: string): string {
  // Loaded late, since only long requests need it.
  const mac = process.getBuiltinModule("node:crypto").createCipheriv("aes-128-gcm", SECRET, NONCE);
  if (earlier) mac.setAAD(Buffer.from(earlier, "latin1"));
  mac.setAAD(bytes).final();
  return mac.getAuthTag().toString("latin1");
}

/** What was worked out for one owner's earlier requests. */
export interface Recall<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): void;
}

interface Entry<Value> {
  value: Value;
  size: number;
  /** Counted in uses of the memo. Moving an entry to the end of its map would cost more than finding it. */
  usedAt: number;
}

/** Keeps results apart for each owner. When it is full, those who hold the most lose what they used longest ago. */
export class Memo<Key, Value> {
  readonly #owners = new Map<string, { entries: Map<Key, Entry<Value>>; size: number }>();
  #size = 0;
  #uses = 0;

  constructor(
    private readonly capacity: number,
    private readonly sizeOf: (value: Value) => number = () => 1,
  ) {}

  of(owner: string): Recall<Key, Value> {
    return { get: (key) => this.#get(owner, key), set: (key, value) => this.#set(owner, key, value) };
  }

  #get(owner: string, key: Key): Value | undefined {
    const entry = this.#owners.get(owner)?.entries.get(key);
    if (entry) entry.usedAt = this.#uses++;
    return entry?.value;
  }

  #set(owner: string, key: Key, value: Value): void {
    const own = this.#owners.get(owner) ?? { entries: new Map<Key, Entry<Value>>(), size: 0 };
    const size = this.sizeOf(value);
    const growth = size - (own.entries.get(key)?.size ?? 0);
    this.#owners.set(owner, own);
    own.entries.set(key, { value, size, usedAt: this.#uses++ });
    own.size += growth;
    this.#size += growth;
    if (this.#size > this.capacity) this.#makeRoom();
  }

  /** Frees a quarter at once, so that the sorting is rare. All get equal shares, and what one leaves goes to the rest. */
  #makeRoom(): void {
    let room = this.capacity * 0.75;
    const owners = [...this.#owners].sort(([, a], [, b]) => a.size - b.size);
    for (const [at, [owner, own]] of owners.entries()) {
      const share = room / (owners.length - at);
      const oldestFirst = own.size > share ? [...own.entries].sort(([, a], [, b]) => a.usedAt - b.usedAt) : [];
      for (const [key, { size }] of oldestFirst) {
        if (own.size <= share) break;
        own.entries.delete(key);
        own.size -= size;
        this.#size -= size;
      }
      room -= own.size;
      if (own.entries.size === 0) this.#owners.delete(owner);
    }
  }
}
