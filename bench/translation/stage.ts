/** One step of the gateway's work, to be timed without sockets. */
export interface Stage {
  name: string;
  /** The API, wire format or request that it works on. */
  of: string;
  unit: string;
  /** How many units one run holds. */
  units?: number;
  ours(): unknown;
  usual?: { way: string; run(): unknown };
}

export function mustEqual(what: string, ours: unknown, expected: unknown): void {
  if (!Bun.deepEquals(ours, expected)) throw new Error(`Wrong ${what}: ${Bun.inspect(ours).slice(0, 400)}`);
}
