import { afterAll, beforeAll, describe } from "bun:test";
import { lacks } from "../support/programs.ts";
import { startRedis, tempDir } from "./redis-server.ts";

/** Runs a suite on each store. `emptyStore` gives the settings of a store with nothing in it. */
export function describeEachStore(title, suite) {
  describe(`${title} on SQLite`, () => suite(async () => ({ DATA_DIR: tempDir() })));
  describe.skipIf(lacks("redis-server"))(`${title} on Redis`, () => {
    let redis: Awaited<ReturnType<typeof startRedis>>;
    let database = 0;
    beforeAll(async () => {
      redis = await startRedis("--databases", "100");
    });
    afterAll(() => redis.stop());
    suite(async () => ({ DATA_DIR: tempDir(), REDIS_URL: `${redis.url}/${database++}` }));
  });
}
