// Identifiers, typed data, statements and receipts, as docs/reference/formats.md defines them.
import { createHash } from "node:crypto";
import { secp256k1 } from "@noble/curves/secp256k1";
import { type Address, type Hex, hashTypedData, keccak256, toHex } from "viem";
import type { Deployment__Output } from "./generated/pakt/v1/Deployment.js";
import type { SignedReceipt__Output } from "./generated/pakt/v1/SignedReceipt.js";
import { v1 } from "./schema.js";

const sha256 = (...parts: Uint8Array[]) => createHash("sha256").update(Buffer.concat(parts)).digest();
const D = (name: string) => Buffer.from(`pakt/${name}/1\0`);

/** With or without 0x. */
export function bytes(hex: string): Buffer {
  const digits = hex.replace(/^0x/, "");
  if (!/^([0-9a-f]{2})*$/i.test(digits)) throw new Error("a value is not hex");
  return Buffer.from(digits, "hex");
}

export function verify(holds: unknown, what: string): asserts holds {
  if (!holds) throw new Error(`verification_failed: ${what}`);
}

export type AccountName = { owner: Buffer; label: string; kind: "ACCOUNT_KIND_DELEGATED" | "ACCOUNT_KIND_WALLET" };

export const deploymentId = ({ publicKey, config }: Deployment__Output) => sha256(D("deployment"), publicKey, config);

export function accountId(deployment: Uint8Array, { owner, kind, label }: AccountName): Buffer {
  const kindByte = Buffer.of(kind === "ACCOUNT_KIND_DELEGATED" ? 1 : 2);
  return sha256(D("account"), deployment, owner, kindByte, Buffer.from(label));
}

const domain = { name: "Pakt", version: "1" } as const;
const types = {
  Activation: [
    { name: "limits", type: "string[]" },
    { name: "paktRoot", type: "bytes32" },
    { name: "account", type: "bytes32" },
    { name: "key", type: "address" },
    { name: "proposer", type: "address" },
    { name: "deployment", type: "bytes32" },
    { name: "environment", type: "string" },
    { name: "signedAtMs", type: "uint64" },
    { name: "token", type: "bytes32" },
  ],
  Proposal: [
    { name: "deployment", type: "bytes32" },
    { name: "account", type: "bytes32" },
    { name: "paktRoot", type: "bytes32" },
    { name: "intentHash", type: "bytes32" },
    { name: "deadlineMs", type: "uint64" },
  ],
} as const;

export type ActivationMessage = {
  limits: string[];
  paktRoot: Hex;
  account: Hex;
  key: Address;
  proposer: Address;
  deployment: Hex;
  environment: string;
  signedAtMs: bigint;
  token: Hex;
};

/** What the owner signs, and the request hash that its receipt must carry. */
export function activationRequest(message: ActivationMessage) {
  const typedData = { domain, types, primaryType: "Activation", message } as const;
  return { typedData, requestHash: sha256(D("activation-request"), bytes(hashTypedData(typedData))) };
}

export type UnsignedProposal = { accountId: Uint8Array; paktRoot: Uint8Array; intent: Uint8Array; deadlineMs: number };

/** What the proposer signs, and the request hash that its receipt must carry. */
export function proposalRequest(deployment: Uint8Array, { accountId, paktRoot, intent, deadlineMs }: UnsignedProposal) {
  const message = {
    deployment: toHex(deployment),
    account: toHex(accountId),
    paktRoot: toHex(paktRoot),
    intentHash: keccak256(intent),
    deadlineMs: BigInt(deadlineMs),
  };
  return {
    typedData: { domain, types, primaryType: "Proposal", message } as const,
    requestHash: sha256(D("request"), deployment, accountId, paktRoot, intent),
  };
}

export function verifyStatement(publicKey: Uint8Array, name: string, payload: Uint8Array, signature: Uint8Array) {
  const valid = secp256k1.verify(signature, sha256(D(name), payload), publicKey, { format: "der", lowS: true });
  verify(valid, `the signature on the ${name} is not valid`);
}

/** The receipt and its id, if the deployment signed it. */
export function openReceipt(deploymentKey: Uint8Array, { receipt, path, signature }: SignedReceipt__Output) {
  verify(path.length % 32 === 0, "the receipt's path is not whole hashes");
  const hash = sha256(D("receipt"), receipt);
  let node: Buffer = hash;
  for (let at = 0; at < path.length; at += 32) {
    node = sha256(D("receipt-node"), ...[node, path.subarray(at, at + 32)].sort(Buffer.compare));
  }
  verifyStatement(deploymentKey, "receipt-root", node, signature);
  const opened = v1.Receipt.deserialize(receipt);
  return { receipt: opened, id: `${opened.sequence}-${hash.toString("hex", 0, 16)}` };
}
