import { expect, test } from "bun:test";
import { deflateSync } from "node:zlib";
import { image, PNG, replyOf, sent, user } from "../support/chat.ts";
import { useStack } from "../support/harness.ts";

const stack = useStack();

function chunk(type, data) {
  const bytes = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)]);
  bytes.writeUInt32BE(data.length);
  bytes.writeUInt32BE(Bun.hash.crc32(bytes.subarray(4, -4)), bytes.length - 4);
  return bytes;
}

/** An uncompressed RGBA PNG, wholly transparent unless `fill` draws on its rows. */
function png(width, height, fill = (_rows) => {}) {
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 8, 6, 0, 0, 0]);
  header.writeUInt32BE(width, 0);
  header.writeUInt32BE(height, 4);
  const rows = Buffer.alloc(height * (width * 4 + 1));
  fill(rows);
  for (let row = 0; row < height; row++) rows[row * (width * 4 + 1)] = 0;
  const chunks = [
    chunk("IHDR", header),
    chunk("IDAT", deflateSync(rows, { level: 0 })),
    chunk("IEND", Buffer.alloc(0)),
  ];
  return Buffer.concat([Buffer.from(PNG, "base64").subarray(0, 8), ...chunks]);
}

const showing = (file) => ({ messages: [user([image(`data:image/png;base64,${file.toString("base64")}`)])] });
const imageSent = async (file) => (await sent(stack, showing(file))).messages[0].content[0].image;

test("a large image is scaled down to the same bytes each time, and keeps its transparency", async () => {
  const file = png(4096, 300);
  const fitted = await imageSent(file);
  const bytes = Buffer.from(fitted.source.bytes, "base64");
  expect(await new Bun.Image(bytes).metadata()).toMatchObject({ format: "webp", width: 2048, height: 150 });
  expect([fitted.format, bytes.includes("ALPH")]).toEqual(["webp", true]);
  expect(await imageSent(file)).toEqual(fitted);
});

test("even noise is made to fit", async () => {
  const noise = (rows) => rows.forEach((_, at) => void rows.writeUInt8(Bun.hash.xxHash32("", at) & 255, at));
  expect((await imageSent(png(1700, 1700, noise))).format).toBe("jpeg");
}, 30_000);

test("a large image that is damaged is a 400", async () => {
  expect(await replyOf(await stack.chat(showing(png(4096, 300).fill(7, 8))))).toMatchObject({
    status: 400,
    error: { message: expect.stringContaining("could not be scaled down") },
  });
});
