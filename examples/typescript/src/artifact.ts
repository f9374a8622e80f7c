// A Hyperliquid Pakt's canonical SSZ bytes and root, as docs/reference/pakt.md defines them.
import {
  ByteListType,
  ByteVectorType,
  ContainerType,
  ListBasicType,
  ListCompositeType,
  type Type,
  UintBigintType,
} from "@chainsafe/ssz";
import { type Hex, hexToBytes, numberToBytes } from "viem";

type Integer = number | string;
type Chain = { kind: string };
export type Asset = { chain: Chain; asset: { kind: string; index: number }; oracle: { kind: string } };
export type Constraint = { kind: string; scope?: Asset; [field: string]: unknown };
export type Draft = { version: number; valid_until: Integer; constraints: Constraint[] };

/** An SSZ type, and how a draft's value becomes one of it. */
type Field = { type: Type<any>; read: (value: any) => unknown };

function uint(bytes: 1 | 2 | 4 | 8): Field {
  const read = (value: Integer) => {
    // JSON.parse has already rounded a larger number, and SSZ would wrap one that is out of range.
    const exact = typeof value === "string" ? /^\d+$/.test(value) : Number.isSafeInteger(value);
    if (!exact || BigInt.asUintN(8 * bytes, BigInt(value)) !== BigInt(value)) {
      throw new Error(`${value} is not a uint${8 * bytes}; write one above 2^53 as a string`);
    }
    return BigInt(value);
  };
  return { type: new UintBigintType(bytes), read };
}

function fixedBytes(length: number): Field {
  const read = (value: Hex) => {
    if (value.length !== 2 + 2 * length) throw new Error(`${value} is not ${length} bytes`);
    return hexToBytes(value);
  };
  return { type: new ByteVectorType(length), read };
}

function choice(...names: string[]): Field {
  const read = (name: string) => {
    if (!names.includes(name)) throw new Error(`${name} is not one of ${names.join(", ")}`);
    return BigInt(names.indexOf(name) + 1);
  };
  return { type: new UintBigintType(1), read };
}

const [u8, u16, u32, u64] = [uint(1), uint(2), uint(4), uint(8)];
const [address, publicKey] = [fixedBytes(20), fixedBytes(33)];
const chain = choice("hyperliquid_mainnet", "hyperliquid_testnet");
const side = choice("long", "short");

const AssetType = new ContainerType({ chain: u8.type, kind: u8.type, id: new ByteListType(32), oracle: u8.type });
const ConstraintType = new ContainerType({
  kind: u16.type,
  scope: new ByteListType(128),
  params: new ByteListType(65536),
});
const PaktType = new ContainerType({
  version: u16.type,
  valid_until: u64.type,
  constraints: new ListCompositeType(ConstraintType, 256),
});

const readAsset = (value: Asset) => ({
  chain: chain.read(value.chain.kind),
  kind: choice("venue_index").read(value.asset.kind),
  id: numberToBytes(value.asset.index, { size: 4 }),
  oracle: choice("hyperliquid_mark").read(value.oracle.kind),
});
const assets: Field = {
  type: new ListCompositeType(AssetType, 1024),
  read: (values: Asset[]) => values.map(readAsset).sort((a, b) => Buffer.compare(a.id, b.id)),
};
const optionalAddress: Field = {
  type: new ListCompositeType(new ByteVectorType(20), 1),
  read: (value: Hex | null) => (value === null ? [] : [address.read(value)]),
};
const sides: Field = {
  type: new ListBasicType(new UintBigintType(1), 2),
  read: (names: string[]) => names.map(side.read).sort(),
};

export const KINDS: Record<string, [number, Record<string, Field>]> = {
  identity_config: [1, { agent_key: address, master_key: optionalAddress }],
  oracle_config: [2, { pubkey: publicKey }],
  state_source_config: [3, { pubkey: publicKey, state_source_id: u64 }],
  heartbeat_config: [4, { max_staleness_secs: u32 }],
  expiry_config: [5, { delta_secs: u32 }],
  margin_mode: [6, { required_mode: choice("cross") }],
  allowed_assets: [10, { any_on_chain: u8, assets }],
  trade_size_cap: [11, { max_usd_micro: u64 }],
  rate_limit: [12, { max_actions: u32, window_secs: u32 }],
  effective_rate_collar: [13, { min_rate_micro: u64, max_rate_micro: u64 }],
  collateral_movement: [14, { max_out_usd_micro: u64 }],
  exit_allowance: [15, { max_slippage_bps: u16, max_actions: u32 }],
  leverage_cap: [20, { max_centi_x: u32 }],
  liquidity_reserve: [21, { min_bps: u16 }],
  health_floor: [22, { min_bps: u32 }],
  equity_floor: [23, { floor_usd_micro: u64 }],
  daily_loss_cap: [24, { max_usd_micro: u64 }],
  total_loss_cap: [25, { max_usd_micro: u64 }],
  allowed_sides: [30, { sides }],
  open_size_cap: [31, { max_usd_micro: u64 }],
  total_exposure_cap: [32, { max_usd_micro: u64 }],
  daily_open_volume_cap: [33, { max_usd_micro: u64 }],
  leverage_setting_cap: [34, { max_x: u8 }],
  protective_orders: [35, { max_slippage_bps: u16 }],
  require_stop_loss: [36, {}],
  liquidation_distance: [37, { min_bps: u16 }],
  funding_rate_cap: [38, { max_micro_per_hour: u32 }],
  builder_fee: [39, { address, max_fee_tenths_bp: u16 }],
  resting_orders: [40, { max_orders: u16 }],
  sized_triggers: [41, {}],
  isolated_margin: [42, {}],
  sub_account: [43, { address }],
};

/** Spells out the draft syntax's two short forms. */
export function expanded(constraint: Constraint): Constraint {
  if (constraint.kind === "rate_limit") return { window_secs: 60, ...constraint };
  if (constraint.kind !== "allowed_assets") return constraint;
  if (constraint.assets !== "any") return { any_on_chain: 0, ...constraint };
  const { chain: named, ...rest } = constraint;
  const number = chain.read((named as Chain | undefined)?.kind ?? "hyperliquid_mainnet");
  return { ...rest, any_on_chain: Number(number), assets: [] };
}

function readConstraint(constraint: Constraint) {
  const { kind, scope, ...values } = expanded(constraint);
  if (!Object.hasOwn(KINDS, kind)) throw new Error(`unknown constraint kind ${kind}`);
  const [number, layout] = KINDS[kind];
  const names = Object.keys(layout);
  if (Object.keys(values).sort().join() !== [...names].sort().join()) {
    throw new Error(`${kind} takes exactly these fields: ${names.join(", ")}`);
  }
  const eachField = <T>(pick: (name: string) => T) => Object.fromEntries(names.map((name) => [name, pick(name)]));
  const params = names.length
    ? new ContainerType(eachField((name) => layout[name].type)).serialize(
        eachField((name) => layout[name].read(values[name])),
      )
    : new Uint8Array();
  return { kind: BigInt(number), scope: scope ? AssetType.serialize(readAsset(scope)) : new Uint8Array(), params };
}

/** It only encodes. The enclave checks ranges and contradictions, and recomputes the root. */
export function compile(draft: Draft): { canonicalSsz: Uint8Array; root: Uint8Array } {
  const constraints = draft.constraints
    .map(readConstraint)
    .sort((a, b) => Number(a.kind - b.kind) || Buffer.compare(a.scope, b.scope));
  const pakt = { version: u16.read(draft.version), valid_until: u64.read(draft.valid_until), constraints };
  return { canonicalSsz: PaktType.serialize(pakt), root: PaktType.hashTreeRoot(pakt) };
}
