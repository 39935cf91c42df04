import { rm } from "node:fs/promises";
import { cpus, release, totalmem, type } from "node:os";
import { join } from "node:path";
import { version } from "../../package.json";
import { PORTKEY_VERSION } from "../rig/portkey.ts";
import { RESULTS, ROOT } from "../rig/targets.ts";
import { cpuChart } from "./chart.ts";
import { markdownTable, type Table } from "./table.ts";

async function circumstances(withPortkey: boolean): Promise<Record<string, string>> {
  const commit = await Bun.$`git describe --always --dirty`.cwd(ROOT).quiet().nothrow().text();
  return {
    command: ["bun run bench", ...process.argv.slice(2)].join(" "),
    date: new Date().toISOString(),
    processor: `${cpus()[0]?.model.trim()}`,
    machine: `${cpus().length} cores, ${Math.round(totalmem() / 2 ** 30)} GB, ${type()} ${release()}`,
    cores: process.env.BENCH_SERVER_CORE ? "the server on one, the upstream and load on another" : "not pinned",
    gateway: `${version} ${commit}`.trim(),
    Bun: Bun.version,
    ...(withPortkey && { Portkey: PORTKEY_VERSION }),
  };
}

/** Replaces the last run's results.md, results.json and cpu.svg. */
export async function writeReport(tables: Table[], withPortkey: boolean): Promise<void> {
  const run = await circumstances(withPortkey);
  const heading = `# Benchmark\n\n${Object.entries(run)
    .map(([name, value]) => `- ${name}: ${value}\n`)
    .join("")}`;
  await Bun.write(join(RESULTS, "results.md"), [heading, ...tables.map(markdownTable)].join("\n"));
  await Bun.write(join(RESULTS, "results.json"), `${JSON.stringify({ run, tables }, null, 2)}\n`);
  const chart = join(RESULTS, "cpu.svg");
  const cpu = tables.find(({ title }) => title === "CPU");
  const versions = `Bun ${run.Bun}${run.Portkey ? `, Portkey ${run.Portkey}` : ""}`;
  if (cpu) await Bun.write(chart, cpuChart(cpu.rows, `${run.processor}, ${versions}. Simulated Bedrock on loopback.`));
  else await rm(chart, { force: true });
}
