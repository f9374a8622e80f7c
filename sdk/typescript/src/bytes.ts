import { hexToBytes } from "viem";
import { invalid } from "./faults.js";

export { equalBytes as equal } from "@noble/curves/abstract/utils";
export { concatBytes as concat, utf8ToBytes as utf8 } from "@noble/hashes/utils";

/** Takes hex with or without 0x, as profiles and reviews write it. */
export function fromHex(text: unknown, field: string, length?: number): Uint8Array {
  const digits = typeof text === "string" ? text.replace(/^0x/, "") : "?";
  if (!/^([0-9a-f]{2})*$/i.test(digits)) throw invalid(`${field} must be hex`);
  if (length !== undefined && digits.length !== 2 * length) throw invalid(`${field} must be ${length} bytes of hex`);
  return hexToBytes(`0x${digits}`);
}

export function compare(one: Uint8Array, other: Uint8Array): number {
  const at = one.findIndex((byte, index) => byte !== other[index]);
  return at < 0 || at >= other.length ? one.length - other.length : one[at] - other[at];
}

export const newChallenge = () => crypto.getRandomValues(new Uint8Array(32));
