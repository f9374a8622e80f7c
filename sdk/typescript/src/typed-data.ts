// The EIP-712 messages that owners and proposers sign. They are always built here, and never taken from the API.
import {
  type Address,
  type Hex,
  hashTypedData,
  hexToBytes,
  isAddressEqual,
  keccak256,
  type LocalAccount,
  recoverAddress,
  type TypedDataDefinition,
  toHex,
  type WalletClient,
  zeroAddress,
} from "viem";
import { Fault, invalid } from "./faults.js";
import type { Activation } from "./generated/pakt/v1/consent_pb.js";
import type { Proposal } from "./generated/pakt/v1/proposal_pb.js";
import { hash } from "./statements.js";

export type TypedData = TypedDataDefinition<Record<string, unknown>>;
/** A viem account that holds its key, or a viem client of a wallet. */
export type Signer = Pick<LocalAccount, "address" | "signTypedData"> | WalletClient;
/** What every owner's message names. */
export type Subject = { deploymentId: Uint8Array; environment: string; accountId: Uint8Array };

/** Each field is its name, type and value. */
function struct(primaryType: string, fields: [string, string, unknown][]): TypedData {
  return {
    domain: { name: "Pakt", version: "1" },
    types: { [primaryType]: fields.map(([name, type]) => ({ name, type })) },
    primaryType,
    message: Object.fromEntries(fields.map(([name, , value]) => [name, value])),
  };
}

export function activationData({ deploymentId, environment, accountId }: Subject, activation: Activation): TypedData {
  const shared: [string, string, unknown][] = [
    ["paktRoot", "bytes32", toHex(activation.paktRoot)],
    ["account", "bytes32", toHex(accountId)],
    ["key", "address", toHex(activation.keyAddress)],
    ["proposer", "address", activation.proposer.length ? toHex(activation.proposer) : zeroAddress],
    ["deployment", "bytes32", toHex(deploymentId)],
    ["environment", "string", environment],
    ["signedAtMs", "uint64", activation.signedAtMs],
  ];
  // What owners signed for release 0.1.0. Such activations stay in force.
  if (!activation.token.length) return struct("Activation", shared);
  return struct("Activation", [
    ["limits", "string[]", activation.limits],
    ...shared,
    ["token", "bytes32", toHex(activation.token)],
  ]);
}

export function disableData({ deploymentId, environment, accountId }: Subject, signedAtMs: bigint): TypedData {
  return struct("Disable", [
    ["account", "bytes32", toHex(accountId)],
    ["deployment", "bytes32", toHex(deploymentId)],
    ["environment", "string", environment],
    ["signedAtMs", "uint64", signedAtMs],
  ]);
}

export function proposalData(deploymentId: Uint8Array, proposal: Proposal): TypedData {
  return struct("Proposal", [
    ["deployment", "bytes32", toHex(deploymentId)],
    ["account", "bytes32", toHex(proposal.accountId)],
    ["paktRoot", "bytes32", toHex(proposal.paktRoot)],
    ["intentHash", "bytes32", keccak256(proposal.intent)],
    ["deadlineMs", "uint64", proposal.deadlineMs],
  ]);
}

export const activationHash = (data: TypedData) => hash("activation-request", hexToBytes(hashTypedData(data)));

export function proposalHash(deploymentId: Uint8Array, { accountId, paktRoot, intent }: Proposal): Uint8Array {
  return hash("request", deploymentId, accountId, paktRoot, intent);
}

/** `address` chooses among a wallet's accounts, unless its client has chosen one. */
export function sign(signer: Signer, data: TypedData, address?: Address): Promise<Hex> {
  if (!("request" in signer)) return signer.signTypedData(data);
  const account = signer.account ?? address;
  if (!account) throw invalid("the proposer's wallet client must have an account");
  return signer.signTypedData({ ...data, account });
}

export async function isSignedBy(address: Address, data: TypedData, signature: Hex): Promise<boolean> {
  try {
    return isAddressEqual(await recoverAddress({ hash: hashTypedData(data), signature }), address);
  } catch {
    return false;
  }
}

export async function ownerSignature(owner: Address, data: TypedData, signature: Hex): Promise<Uint8Array> {
  if (!(await isSignedBy(owner, data, signature))) {
    throw new Fault("invalid_signature", `it is not signed by the owner ${owner}: choose that account in the wallet`);
  }
  return hexToBytes(signature);
}
