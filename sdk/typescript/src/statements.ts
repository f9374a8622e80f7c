// Identifiers, statements and receipts, as docs/reference/formats.md defines them.
import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf";
import { secp256k1 } from "@noble/curves/secp256k1";
import { sha256 } from "@noble/hashes/sha2";
import { bytesToHex } from "@noble/hashes/utils";
import { compare, concat, utf8 } from "./bytes.js";
import { parsing, verify } from "./faults.js";
import type { Signed } from "./generated/pakt/v1/common_pb.js";
import { ReceiptSchema, type SignedReceipt } from "./generated/pakt/v1/receipt_pb.js";

export const domain = (name: string) => utf8(`pakt/${name}/1\0`);
export const hash = (name: string, ...parts: Uint8Array[]) => sha256(concat(domain(name), ...parts));

export function decode<Schema extends DescMessage>(schema: Schema, bytes: Uint8Array): MessageShape<Schema> {
  return parsing(`the ${schema.name}`, () => fromBinary(schema, bytes));
}

export function isSigned(key: Uint8Array, name: string, payload: Uint8Array, signature: Uint8Array): boolean {
  try {
    return secp256k1.verify(signature, hash(name, payload), key, { format: "der", lowS: true });
  } catch {
    return false;
  }
}

export function openStatement<Schema extends DescMessage>(
  schema: Schema,
  key: Uint8Array,
  name: string,
  signed: Signed | undefined,
): MessageShape<Schema> {
  verify(
    signed && isSigned(key, name, signed.payload, signed.signature),
    `the ${schema.name} is not signed by 0x${bytesToHex(key)}`,
  );
  return decode(schema, signed.payload);
}

/** The receipt, with its hash and id, if the deployment signed it. */
export function openReceipt(deploymentKey: Uint8Array, signed: SignedReceipt | undefined) {
  verify(signed, "the answer has no receipt");
  const receiptHash = hash("receipt", signed.receipt);
  let node = receiptHash;
  for (let at = 0; at < signed.path.length; at += 32) {
    node = hash("receipt-node", ...[node, signed.path.subarray(at, at + 32)].sort(compare));
  }
  verify(
    isSigned(deploymentKey, "receipt-root", node, signed.signature),
    "the receipt is not signed by this deployment",
  );
  const receipt = decode(ReceiptSchema, signed.receipt);
  return { receipt, receiptHash, id: `${receipt.sequence}-${bytesToHex(receiptHash.subarray(0, 16))}` };
}
