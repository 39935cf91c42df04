import { isUtf8 } from "node:buffer";

/** The encodings that people save text in: the detector's name for each, and `TextDecoder`'s. */
const ENCODINGS: Record<string, string> = {
  "utf-8": "utf-8",
  "utf-8-sig": "utf-8",
  "utf-16": "utf-16le",
  "utf-16-le": "utf-16le",
  "utf-16-be": "utf-16be",
  cp1250: "windows-1250",
  cp1251: "windows-1251",
  cp1252: "windows-1252",
  cp1253: "windows-1253",
  cp1254: "windows-1254",
  cp1255: "windows-1255",
  cp1256: "windows-1256",
  cp1257: "windows-1257",
  cp1258: "windows-1258",
  cp874: "windows-874",
  cp932: "shift_jis",
  cp949: "euc-kr",
  gb18030: "gb18030",
  big5hkscs: "big5",
  euc_jis_2004: "euc-jp",
  "koi8-r": "koi8-r",
};

const SAMPLE_BYTES = 16_384;
const LEAD_BYTES = 256;
/** A few accents fit many code pages about equally, and the detector does not know that this one is by far the commonest. */
const WEIGHTS: Record<string, number> = { cp1252: 1.7 };

/** The text of a file, or undefined if it is binary. `mediaType` may declare its encoding. */
export async function textOf(file: Buffer, mediaType = ""): Promise<string | undefined> {
  if (isUtf8(file) && !file.includes(0)) return new TextDecoder().decode(file);
  const decoder = declaredIn(mediaType) ?? (await detectedIn(file));
  return decoder?.decode(file);
}

/** Clients declare UTF-8 for any text, so that says nothing of a file that is not. */
function declaredIn(mediaType: string): TextDecoder | undefined {
  const charset = /charset="?([\w-]+)/i.exec(mediaType)?.[1];
  try {
    return charset && !/^(utf-?8|(us-)?ascii)$/i.test(charset) ? new TextDecoder(charset as Bun.Encoding) : undefined;
  } catch {
    return undefined;
  }
}

async function detectedIn(file: Buffer): Promise<TextDecoder | undefined> {
  const { chardet } = await import("jschardet");
  // Detection takes milliseconds, and a request may hold thousands of files.
  await new Promise(setImmediate);
  // Plain ASCII tells no encodings apart, so the sample starts near its end, at an even place for UTF-16's sake.
  const from = Math.max(0, file.findIndex((byte) => byte === 0 || byte > 127) - LEAD_BYTES) & ~1;
  const options = { includeEncodings: Object.keys(ENCODINGS), compatNames: false, maxBytes: SAMPLE_BYTES };
  const [encoding] = chardet
    .detectAll(file.subarray(from), { ...options, ignoreThreshold: true })
    .map(({ encoding, confidence }) => [encoding, confidence * (WEIGHTS[encoding ?? ""] ?? 1)] as const)
    .reduce((best, one) => (one[1] > best[1] ? one : best));
  // The detector has one name for both byte order marks.
  const label = encoding === "utf-16" && file[0] === 0xfe ? "utf-16be" : ENCODINGS[encoding ?? ""];
  return label ? new TextDecoder(label as Bun.Encoding) : undefined;
}
