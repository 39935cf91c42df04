import { BedrockError } from "../errors.ts";
import type { Fault } from "../script.ts";
import type { Frame, StreamFormat } from "./frames.ts";

export function faultError({ type = "internalServerException", message }: Fault): BedrockError {
  return new BedrockError({ type: type.charAt(0).toUpperCase() + type.slice(1), message });
}

/** The flipped byte lies in the payload, so only the closing CRC can reveal it. */
function corrupted({ bytes }: Frame): Frame {
  const damagedAt = bytes.length - 7;
  return { bytes: Uint8Array.from(bytes, (byte, index) => (index === damagedAt ? byte ^ 1 : byte)) };
}

/** A prelude whose own CRC is valid, so only a limit on the length can reject it. */
function absurdPrelude(): Frame {
  const bytes = Buffer.alloc(16);
  bytes.writeUInt32BE(0x7fff_fff0, 0);
  bytes.writeUInt32BE(Bun.hash.crc32(bytes.subarray(0, 8)), 8);
  return { bytes };
}

/** A bad CRC spoils one frame and lets the rest follow; every other fault is the end of the frames. */
export function* withFault(frames: Iterable<Frame>, fault: Fault, format: StreamFormat): Generator<Frame> {
  let remaining = fault.afterFrames ?? 0;
  for (const frame of frames) {
    if (remaining-- !== 0) yield frame;
    else if (fault.kind === "bad-crc") yield corrupted(frame);
    else break;
  }
  if (fault.kind === "exception") yield { bytes: format.exception(faultError(fault)) };
  if (fault.kind === "absurd-length") yield absurdPrelude();
}
