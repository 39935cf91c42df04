import type { Table } from "../report/table.ts";
import type { Timing } from "../rig/compare.ts";
import type { GatewayOptions } from "../rig/targets.ts";
import type { LaneName } from "../workloads/lanes.ts";

export interface Options {
  only?: string[];
  lane: LaneName;
  short?: boolean;
  rounds?: number;
  seconds?: number;
  profile?: boolean;
  binary?: boolean;
  portkey?: boolean;
  peer?: string;
  peerPid?: number;
  upstreamPort?: number;
  minutes: number;
}

/** Throws on a wrong reply. */
export type Suite = (options: Options) => Promise<Table[]>;

export function progress(text: string): void {
  process.stderr.write(`[${process.uptime().toFixed(0).padStart(3)} s] ${text}\n`);
}

/** The cases that `--only` leaves, each announced as it is taken up. */
export function* chosen<Name extends string>(names: readonly Name[], { only }: Options): Generator<Name> {
  for (const name of names.filter((one) => only?.includes(one) ?? true)) {
    progress(`  ${name}`);
    yield name;
  }
}

/** For the headline figures. */
export const THOROUGH: Timing = { warmUpSecs: 6, rounds: 5, roundSecs: 1 };
/** For suites with many cases. */
export const BRISK: Timing = { warmUpSecs: 1, rounds: 3, roundSecs: 0.4 };

export function timingOf({ short, rounds, seconds }: Options, usual: Timing): Timing {
  const preset = short ? { rounds: 1, warmUpSecs: usual.warmUpSecs / 10, roundSecs: usual.roundSecs / 5 } : usual;
  return { ...preset, rounds: rounds ?? preset.rounds, roundSecs: seconds ?? preset.roundSecs };
}

export function gatewayOptions({ binary, profile }: Options, caseName: string): GatewayOptions {
  return { binary, profile: profile ? caseName : undefined };
}
