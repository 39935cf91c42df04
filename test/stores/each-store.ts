import { afterAll, beforeAll, describe } from "bun:test";
import { hasRedis, startRedis, tempDir } from "./redis-server.ts";

/** Runs a suite on each store. `emptyStore` gives the settings of a store with nothing in it. */
export function describeEachStore(title, suite) {
  describe(`${title} on SQLite`, () => suite(async () => ({ DATA_DIR: tempDir() })));
  describe.skipIf(!hasRedis)(`${title} on Redis`, () => {
    let redis: Awaited<ReturnType<typeof startRedis>>;
    let database = 0;
    beforeAll(async () => {
      redis = await startRedis("--databases", "100");
    });
    afterAll(() => redis.stop());
    suite(async () => ({ DATA_DIR: tempDir(), REDIS_URL: `${redis.url}/${database++}` }));
  });
}
