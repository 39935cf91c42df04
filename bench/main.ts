import { Argument, InvalidArgumentError, Option, program } from "commander";
import { markdownTable } from "./report/table.ts";
import { relaunch } from "./rig/relaunch.ts";
import { cpu } from "./suites/cpu.ts";
import { type Options, progress, type Suite } from "./suites/suite.ts";
import { LANES } from "./workloads/lanes.ts";

const SUITES: Record<string, Suite> = { cpu };

function positive(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("It must be a number above 0.");
}

async function run(names: string[], options: Options): Promise<void> {
  await relaunch(options.portkey ?? false);
  for (const name of names.length ? names : Object.keys(SUITES)) {
    progress(name);
    for (const table of await (SUITES[name] as Suite)(options)) console.log(markdownTable(table));
  }
}

process.setMaxListeners(0);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

await program
  .name("bun run bench")
  .addArgument(new Argument("[suites...]", "all but the soak by default").choices(Object.keys(SUITES)))
  .option("--only <names>", "these cases only, such as small,burst", (list) => list.split(","))
  .addOption(new Option("--lane <name>", "the lane for cpu and width").choices(Object.keys(LANES)).default("chat"))
  .option("--short", "a quick run that checks the replies; its times are rough")
  .option("--rounds <count>", "rounds for each contender", positive)
  .option("--seconds <length>", "the length of a round", positive)
  .addOption(new Option("--profile", "write a CPU profile of the gateway for each case").conflicts("binary"))
  .option("--binary", "measure dist/bedrock-gateway instead of the source")
  .addOption(new Option("--portkey", "add Portkey to cpu, in a network with only loopback").conflicts("peer"))
  .action(run)
  .parseAsync();
