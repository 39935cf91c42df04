import { afterEach, expect, setSystemTime, test } from "bun:test";
import { Credentials } from "../../src/bedrock/credentials.ts";
import { sent } from "../support/chat.ts";
import { startStack } from "../support/harness.ts";

afterEach(() => setSystemTime());
const advance = (minutes) => setSystemTime(Date.now() + minutes * 60_000);

function hourly() {
  const source = { loads: 0, broken: false };
  source.credentials = new Credentials(async () => {
    if (source.broken) throw new Error("no role");
    return { accessKeyId: `key${++source.loads}`, secretAccessKey: "s", expiration: new Date(Date.now() + 3_600_000) };
  });
  return source;
}

test("credentials are loaded once for all callers, and refreshed early without making them wait", async () => {
  const source = hourly();
  await Promise.all([1, 2, 3].map(() => source.credentials.current()));
  advance(56);
  expect([1, 2, 3].map(() => source.credentials.current().accessKeyId)).toEqual(["key1", "key1", "key1"]);
  await Bun.sleep(1);
  expect(source.credentials.current().accessKeyId).toBe("key2");
  expect(source.loads).toBe(2);
});

test("a failed refresh keeps valid credentials, and expired ones are never used", async () => {
  const source = hourly();
  await source.credentials.current();
  source.broken = true;
  advance(57);
  expect(source.credentials.current().accessKeyId).toBe("key1");
  await Bun.sleep(1);
  advance(4);
  await expect(source.credentials.current()).rejects.toThrow("The gateway has no AWS credentials");
  source.broken = false;
  expect((await source.credentials.current()).accessKeyId).toBe("key2");
});

test("credentials that AWS refuses are read again, but not in a loop", async () => {
  const source = hourly();
  await source.credentials.current();
  expect(source.credentials.discard()).toBe(false);
  advance(1);
  expect(source.credentials.discard()).toBe(true);
  expect((await source.credentials.current()).accessKeyId).toBe("key2");
});

test.each(["AWS_BEARER_TOKEN_BEDROCK", "BEDROCK_API_KEY"])("%s is sent instead of a signature", async (name) => {
  await using stack = await startStack({ env: { [name]: "simulated-bedrock-key" } });
  await sent(stack);
  expect(stack.sim.last.headers.authorization).toBe("Bearer simulated-bedrock-key");
});
