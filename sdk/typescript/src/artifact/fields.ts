// The types of a constraint's fields, as docs/reference/pakt.md defines them.
import * as ssz from "micro-eth-signer/ssz.js";
import { bytesToNumber, bytesToString, numberToBytes, toHex } from "viem";
import { compare, fromHex, utf8 } from "../bytes.js";
import { invalid } from "../faults.js";
import { addressBytes } from "../names.js";

export type Asset = {
  chain: { kind: string };
  asset: { kind: string; index?: number; address?: string };
  oracle: { kind: string };
};

/** An SSZ type, and how a draft's value becomes one of it and comes back. */
export type Field = { type: ssz.SSZCoder<any>; read: (value: any) => any; write: (value: any) => any };

function uint(bits: number, type: Field["type"]): Field {
  const read = (value: number | string) => {
    // JSON.parse has already rounded a larger number.
    const exact = typeof value === "string" ? /^\d+$/.test(value) : Number.isSafeInteger(value);
    if (!exact || BigInt.asUintN(bits, BigInt(value)) !== BigInt(value)) {
      throw invalid(`${value} is not a uint${bits}; write one above 2^53 as a string`);
    }
    return BigInt(value);
  };
  const write = (value: bigint | number) => (value > Number.MAX_SAFE_INTEGER ? String(value) : Number(value));
  return { type, read, write };
}

export function choice(...names: string[]): Field {
  const read = (name: string) => {
    if (!names.includes(name)) throw invalid(`${name} is not one of ${names.join(", ")}`);
    return BigInt(names.indexOf(name) + 1);
  };
  return { type: ssz.uint8, read, write: (value) => names[Number(value) - 1] };
}

export const u8 = uint(8, ssz.uint8);
export const u16 = uint(16, ssz.uint16);
export const u32 = uint(32, ssz.uint32);
export const u64 = uint(64, ssz.uint64);
export const chain = choice("hyperliquid_mainnet", "hyperliquid_testnet", "ethereum_mainnet");
const assetKind = choice("venue_index", "erc20");
const oracle = choice("hyperliquid_mark", "chainlink");
const side = choice("long", "short");

export const address: Field = {
  type: ssz.bytevector(20),
  read: (value) => addressBytes(value, String(value)),
  write: toHex,
};

export const publicKey: Field = {
  type: ssz.bytevector(33),
  read: (value) => fromHex(value, "a public key", 33),
  write: toHex,
};

export const optionalAddress: Field = {
  type: ssz.list(1, ssz.bytevector(20)),
  read: (value) => (value === null ? [] : [address.read(value)]),
  write: ([value]) => (value ? toHex(value) : null),
};

const AssetType = ssz.container({ chain: u8.type, kind: u8.type, id: ssz.bytelist(32), oracle: u8.type });

export const asset: Field = {
  type: AssetType,
  read: (value: Asset) => ({
    chain: chain.read(value.chain.kind),
    kind: assetKind.read(value.asset.kind),
    id:
      value.asset.kind === "erc20"
        ? address.read(value.asset.address)
        : numberToBytes(u32.read(value.asset.index), { size: 4 }),
    oracle: oracle.read(value.oracle.kind),
  }),
  write: (value): Asset => {
    const kind = assetKind.write(value.kind);
    return {
      chain: { kind: chain.write(value.chain) },
      asset: kind === "erc20" ? { kind, address: toHex(value.id) } : { kind, index: bytesToNumber(value.id) },
      oracle: { kind: oracle.write(value.oracle) },
    };
  },
};

export const assets: Field = {
  type: ssz.list(1024, AssetType),
  read: (values: Asset[]) => values.map(asset.read).sort((one, other) => compare(one.id, other.id)),
  write: (values: unknown[]) => values.map(asset.write),
};

export const sides: Field = {
  type: ssz.list(2, ssz.uint8),
  read: (names: string[]) => names.map(side.read).sort(),
  write: (values: number[]) => values.map(side.write),
};

function readRecipient(text: string): Uint8Array {
  // Anything else could pass for more lines of the text that the owner reads.
  if (!/^[0-9A-Za-z]{1,90}$/.test(text)) throw invalid("a Bitcoin address is up to 90 letters and digits");
  return utf8(text);
}

export const recipients: Field = {
  type: ssz.list(64, ssz.bytelist(90)),
  read: (texts: string[]) => texts.map(readRecipient).sort(compare),
  write: (values: Uint8Array[]) => values.map((value) => bytesToString(value)),
};
