import { create } from "@bufbuild/protobuf";
import { type Address, getAddress, isAddress, toHex } from "viem";
import { fromHex, utf8 } from "./bytes.js";
import { invalid, parsing } from "./faults.js";
import { type Account, AccountKind, AccountSchema } from "./generated/pakt/v1/common_pb.js";
import { hash } from "./statements.js";

const MAX_LABEL_BYTES = 64;
const KINDS = { delegated: AccountKind.DELEGATED, wallet: AccountKind.WALLET };

/** With a deployment, names one account. The defaults are "default" and "delegated". */
export type AccountName = { owner: Address; label?: string; kind?: keyof typeof KINDS };

export function addressBytes(address: string, field: string): Uint8Array {
  if (!isAddress(address)) throw invalid(`${field} must be an address, in lower case or with its checksum`);
  return fromHex(address, field);
}

export const addressOf = (bytes: Uint8Array): Address => parsing("an address", () => getAddress(toHex(bytes)));

export function accountMessage({ owner, label = "default", kind = "delegated" }: AccountName): Account {
  if (utf8(label).length > MAX_LABEL_BYTES) throw invalid(`label is over the limit of ${MAX_LABEL_BYTES} bytes`);
  if (!Object.hasOwn(KINDS, kind)) throw invalid("kind must be delegated or wallet");
  return create(AccountSchema, { owner: addressBytes(owner, "owner"), label, kind: KINDS[kind] });
}

export function accountName({ owner, label, kind }: Account): Required<AccountName> {
  return { owner: addressOf(owner), label, kind: kind === AccountKind.WALLET ? "wallet" : "delegated" };
}

export function accountId(deploymentId: Uint8Array, name: AccountName): Uint8Array {
  const { owner, kind, label } = accountMessage(name);
  return hash("account", deploymentId, owner, Uint8Array.of(kind), utf8(label));
}
