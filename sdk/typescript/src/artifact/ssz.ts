// Between a draft and a Pakt's canonical bytes and root. The enclave, not this, checks ranges and contradictions.
import * as ssz from "micro-eth-signer/ssz.js";
import { type Hex, toHex } from "viem";
import { compare, equal } from "../bytes.js";
import { invalid, parsing, verify } from "../faults.js";
import { type Asset, asset, chain, type Field, u16, u64 } from "./fields.js";
import { KINDS } from "./kinds.js";

export type Constraint = { kind: string; scope?: Asset; [field: string]: any };
export type Draft = { version: number; valid_until: number | string; constraints: Constraint[] };
export type Artifact = { canonicalSsz: Uint8Array; root: Hex };
type Layout = Record<string, Field>;

const ConstraintType = ssz.container({ kind: u16.type, scope: ssz.bytelist(128), params: ssz.bytelist(65536) });
const PaktType = ssz.container({
  version: u16.type,
  valid_until: u64.type,
  constraints: ssz.list(256, ConstraintType),
});

export function compile(draft: Draft): Artifact {
  const constraints = draft.constraints
    .map(readConstraint)
    .sort((one, other) => one.kind - other.kind || compare(one.scope, other.scope));
  const pakt = { version: u16.read(draft.version), valid_until: u64.read(draft.valid_until), constraints };
  return { canonicalSsz: PaktType.encode(pakt), root: toHex(PaktType.merkleRoot(pakt)) };
}

/** Takes only bytes that encode back to themselves, so the draft says all that they do. */
export function decompile(canonicalSsz: Uint8Array): Artifact & { draft: Draft } {
  return parsing("the Pakt", () => {
    const { version, valid_until, constraints } = PaktType.decode(canonicalSsz);
    const draft = {
      version: u16.write(version),
      valid_until: u64.write(valid_until),
      constraints: constraints.map(writeConstraint),
    };
    const artifact = compile(draft);
    verify(equal(artifact.canonicalSsz, canonicalSsz), "its bytes are not canonical");
    return { ...artifact, draft };
  });
}

export const find = (draft: Draft, kind: string) => draft.constraints.find((each) => each.kind === kind);

export function networkOf(draft: Draft): string {
  const allowed = find(draft, "allowed_assets");
  if (!allowed?.assets.length) throw invalid("the Pakt allows no asset");
  return allowed.assets === "any" ? (allowed.chain?.kind ?? "hyperliquid_mainnet") : allowed.assets[0].chain.kind;
}

/** Spells out the draft syntax's two short forms. */
export function expanded(constraint: Constraint): Constraint {
  if (constraint.kind === "rate_limit") return { window_secs: 60, ...constraint };
  if (constraint.kind !== "allowed_assets") return constraint;
  if (constraint.assets !== "any") return { any_on_chain: 0, ...constraint };
  const { chain: named, ...rest } = constraint;
  return { ...rest, any_on_chain: Number(chain.read(named?.kind ?? "hyperliquid_mainnet")), assets: [] };
}

function eachField<T>(layout: Layout, pick: (field: Field, name: string) => T): Record<string, T> {
  return Object.fromEntries(Object.entries(layout).map(([name, field]) => [name, pick(field, name)]));
}

/** SSZ has no container without fields. */
function paramsType(layout: Layout) {
  return Object.keys(layout).length ? ssz.container(eachField(layout, (field) => field.type)) : undefined;
}

function readConstraint(constraint: Constraint) {
  const { kind, scope, ...values } = expanded(constraint);
  if (!Object.hasOwn(KINDS, kind)) throw invalid(`unknown constraint kind ${kind}`);
  const [number, layout] = KINDS[kind];
  const names = Object.keys(layout);
  if (Object.keys(values).sort().join() !== [...names].sort().join()) {
    throw invalid(`${kind} takes exactly these fields: ${names.join(", ")}`);
  }
  const params = eachField(layout, (field, name) => field.read(values[name]));
  return {
    kind: number,
    scope: scope ? asset.type.encode(asset.read(scope)) : new Uint8Array(),
    params: paramsType(layout)?.encode(params) ?? new Uint8Array(),
  };
}

function writeConstraint(encoded: { kind: number; scope: Uint8Array; params: Uint8Array }): Constraint {
  const kind = Object.keys(KINDS).find((name) => KINDS[name][0] === encoded.kind);
  verify(kind, `this SDK does not know constraint kind ${encoded.kind}`);
  const [, layout] = KINDS[kind];
  const params = paramsType(layout)?.decode(encoded.params) ?? {};
  const { any_on_chain, ...values } = eachField(layout, (field, name) => field.write(params[name]));
  if (any_on_chain) return { kind, assets: "any", chain: { kind: chain.write(any_on_chain) } };
  if (!encoded.scope.length) return { kind, ...values };
  return { kind, ...values, scope: asset.write(asset.type.decode(encoded.scope)) };
}
