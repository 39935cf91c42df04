import { expect, test } from "bun:test";
import { setImmediate } from "node:timers/promises";
import { eachAtOnce } from "../../src/core/at-once.ts";

test("so many items are open at a time, and none begins after a failure", async () => {
  const items = Array.from({ length: 6 }, () => Promise.withResolvers<void>());
  const begun = [];
  const outcome = eachAtOnce(items, 2, (item) => {
    begun.push(items.indexOf(item));
    return item.promise;
  }).catch((error) => error);
  expect(begun).toEqual([0, 1]);
  items[1].resolve();
  await setImmediate();
  items[2].reject("broken");
  expect(await outcome).toBe("broken");
  items[0].resolve();
  await setImmediate();
  expect(begun).toEqual([0, 1, 2]);
});
