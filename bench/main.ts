import { Argument, InvalidArgumentError, Option, program } from "commander";
import { record } from "./recordings/record.ts";
import { run, SUITES } from "./run.ts";
import { CLAUDE, LANES } from "./workloads/lanes.ts";

function positive(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("It must be a number above 0.");
}

// Servers and scratch directories are cleared away on exit.
process.setMaxListeners(0);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

program
  .name("bun run bench")
  .addArgument(new Argument("[suites...]", "all but the soak by default").choices(Object.keys(SUITES)))
  .option("--only <names>", "these cases only, such as small,burst", (list) => list.split(","))
  .addOption(
    new Option("--lane <name>", "the lane, where a suite takes one").choices(Object.keys(LANES)).default("chat"),
  )
  .option("--short", "a quick run of every suite that checks the replies; its times are rough")
  .option("--rounds <count>", "rounds for each contender", positive)
  .option("--seconds <length>", "the length of a round", positive)
  .option("--minutes <length>", "the length of the soak", positive, 3)
  .addOption(new Option("--profile", "write a CPU profile of the gateway for each case").conflicts("binary"))
  .option("--binary", "build the binary and measure it instead of the source")
  .addOption(new Option("--portkey", "add Portkey to cpu, in a network with only loopback").conflicts("peer"))
  .option("--peer <url>", "add a running gateway to cpu; it is called below <url>/v1 with the key in PEER_KEY")
  .option("--peer-pid <pid>", "the process whose CPU time counts as the peer's", positive)
  .option("--upstream-port <port>", "the loopback port at which the peer expects Bedrock", positive)
  .action((names, options) => {
    if (options.peer && !(options.peerPid && options.upstreamPort))
      program.error("--peer needs --peer-pid and --upstream-port.");
    return run(names, options);
  });

program
  .command("record <directory>")
  .description("record streams for RECORDINGS_DIR from the Bedrock that the AWS variables name; the calls are billed")
  .option("--model <id>", "a model that takes Anthropic's format", CLAUDE)
  .option("--simulator", "record from the simulator instead")
  .action(record);

await program.parseAsync();
