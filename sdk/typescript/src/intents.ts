import { create, fromJson, type JsonObject, toBinary } from "@bufbuild/protobuf";
import type { Address } from "viem";
import { invalid, messageOf } from "./faults.js";
import { IntentSchema } from "./generated/pakt/v1/proposal_pb.js";
import { addressBytes } from "./names.js";

/** Prices and sizes are decimals without exponent or trailing zeros. */
export type Leg = { asset: number; isBuy: boolean; limitPx: string; sz: string; reduceOnly?: boolean };
export type Timing = {
  nonce?: number;
  expiresAfterMs?: number;
  /** By default, the Pakt's sub-account, if it has one. */
  vaultAddress?: Address;
};
/** An encoded `Intent`. Keep it: to learn the answer to a call that broke, propose the same bytes again. */
export type Intent = Uint8Array;

// A reservation lasts as long as its signature, so a short life frees headroom sooner.
const LIFETIME_MS = 15_000;

// Shared by all accounts, since a caller may well make a new `Account` for each request.
let lastNonce = 0;

function timed({ nonce, expiresAfterMs, vaultAddress }: Timing, nowMs: number) {
  if (nonce === undefined) {
    lastNonce = Math.max(lastNonce + 1, nowMs);
    nonce = lastNonce;
  }
  return {
    nonce: BigInt(nonce),
    expiresAfterMs: BigInt(expiresAfterMs ?? nowMs + LIFETIME_MS),
    vaultAddress: vaultAddress && addressBytes(vaultAddress, "vaultAddress"),
  };
}

const LEG_TYPES = { asset: "number", isBuy: "boolean", limitPx: "string", sz: "string", reduceOnly: "boolean" };

/** Protobuf would read a misspelt `isBuy` as a sell, and a missing asset as asset 0. */
function checked(leg: Leg): Leg {
  const fields: Record<string, unknown> = { ...leg, reduceOnly: leg.reduceOnly ?? false };
  for (const [name, type] of Object.entries(LEG_TYPES)) {
    if (typeof fields[name] !== type) throw invalid(`a leg's ${name} must be a ${type}`);
  }
  const unknown = Object.keys(fields).find((name) => !Object.hasOwn(LEG_TYPES, name));
  if (unknown) throw invalid(`a leg has no field ${unknown}`);
  return leg;
}

export function orderIntent(legs: Leg[], timing: Timing, nowMs: number): Intent {
  const value = { legs: legs.map(checked), ...timed(timing, nowMs) };
  return toBinary(IntentSchema, create(IntentSchema, { kind: { case: "preparedHyperliquidOrder", value } }));
}

export function actionIntent(action: object, timing: Timing, nowMs: number): Intent {
  const value = { actionJson: JSON.stringify(action), ...timed(timing, nowMs) };
  return toBinary(IntentSchema, create(IntentSchema, { kind: { case: "hyperliquidAction", value } }));
}

/** Any `Intent` message, Ethereum's included, from its protobuf JSON. */
export function intentFromJson(json: JsonObject): Intent {
  try {
    return toBinary(IntentSchema, fromJson(IntentSchema, json));
  } catch (error) {
    throw invalid(messageOf(error));
  }
}
