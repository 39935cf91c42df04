import { dlopen } from "bun:ffi";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";

const CLOCKS = {
  clock_getcpuclockid: { args: ["i32", "ptr"], returns: "i32" },
  clock_gettime: { args: ["i32", "ptr"], returns: "i32" },
} as const;

/** User and system time of all threads, ended ones too. /proc gives the same only in steps of 10 ms. */
export function cpuMicroseconds(pid: number): number {
  const libc = dlopen("libc.so.6", CLOCKS);
  const [clock, time] = [new Int32Array(1), new BigInt64Array(2)];
  const failed = libc.symbols.clock_getcpuclockid(pid, clock) || libc.symbols.clock_gettime(clock[0] as number, time);
  libc.close();
  if (failed) throw new Error(`Cannot read the CPU time of process ${pid}`);
  return Number(time[0]) * 1e6 + Number(time[1]) / 1e3;
}

export function procField(pid: number, file: string, name: string): string {
  return new RegExp(`^${name}:?\\s+(\\S+)`, "m").exec(readFileSync(`/proc/${pid}/${file}`, "utf8"))?.[1] ?? "";
}

export const residentMegabytes = (pid: number): number => Number(procField(pid, "status", "VmRSS")) / 1024;

export function openSockets(pid: number): number {
  return readdirSync(`/proc/${pid}/fd`).filter((descriptor) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${descriptor}`).startsWith("socket:");
    } catch {
      return false; // Closed since the listing.
    }
  }).length;
}
