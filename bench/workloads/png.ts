import { deflateSync } from "node:zlib";

function chunk(type: string, data: Uint8Array): Buffer {
  const bytes = Buffer.alloc(data.length + 12);
  bytes.writeUInt32BE(data.length);
  bytes.write(type, 4);
  bytes.set(data, 8);
  bytes.writeUInt32BE(Bun.hash.crc32(bytes.subarray(4, -4)), bytes.length - 4);
  return bytes;
}

/** A valid grey PNG of noise, in about this many characters of base64. */
export function noisePng(base64Length: number, seed: string): string {
  const side = Math.round(Math.sqrt(base64Length * 0.75));
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0]);
  header.writeUInt32BE(side, 0);
  header.writeUInt32BE(side, 4);
  // Each row opens with its filter type, 0.
  const rows = new Uint8Array(side * (side + 1)).map((_, at) => at % (side + 1) && Bun.hash.xxHash32(seed, at));
  const chunks = [
    chunk("IHDR", header),
    chunk("IDAT", deflateSync(rows, { level: 0 })),
    chunk("IEND", Buffer.alloc(0)),
  ];
  return Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), ...chunks]).toString("base64");
}
