// A Pakt's limits as the lines that its owner signs, as docs/reference/formats.md defines them.
import type { Address } from "viem";
import type { Asset } from "./fields.js";
import { KINDS } from "./kinds.js";
import { type Constraint, compile, type Draft, decompile, expanded, find, networkOf } from "./ssz.js";

const NEVER = 2n ** 64n - 1n;
const YEAR_10000 = 253_402_300_800n;

const words = (name: string) => name.replaceAll("_", " ");

/** value ÷ 10^places, exactly, with no trailing zeros. */
function decimal(value: bigint, places: number, grouped = true): string {
  const scale = 10n ** BigInt(places);
  const fraction = (value % scale).toString().padStart(places, "0").replace(/0+$/, "");
  return (value / scale).toLocaleString("en-US", { useGrouping: grouped }) + (fraction && `.${fraction}`);
}

function duration(seconds: bigint): string {
  const units = [
    ["day", 86_400n],
    ["hour", 3_600n],
    ["minute", 60n],
  ] as const;
  const [unit, size] = units.find(([, each]) => seconds >= each && seconds % each === 0n) ?? ["second", 1n];
  return `${decimal(seconds / size, 0)} ${unit}${seconds === size ? "" : "s"}`;
}

/** By the ending of a field's name. The first that fits counts. */
const UNITS: Record<string, (value: bigint) => string> = {
  _usd_micro: (value) => `$${decimal(value, 6).replace(/\.\d$/, (tenths) => `${tenths}0`)}`,
  _tokens_micro: (value) => `${decimal(value, 6)} USDT`,
  _micro: (value) => `${decimal(value, 4)}%`,
  _micro_per_hour: (value) => `${decimal(value, 4)}% per hour`,
  _bps: (value) => `${decimal(value, 2)}%`,
  _tenths_bp: (value) => `${decimal(value, 3)}%`,
  _centi_x: (value) => `${decimal(value, 2, false)}x`,
  _x: (value) => `${value}x`,
  _secs: duration,
  _on_chain: (value) => (value ? "asset" : ""),
};

const HYPERLIQUID = { lossCaps: ["daily_loss_cap", "total_loss_cap"], noEffect: "collateral_movement" };
const ETHEREUM = { lossCaps: ["daily_tokens_out_cap"], noEffect: "expiry_config" };

const assetLabel = ({ asset }: Asset) => (asset.kind === "erc20" ? `token ${asset.address}` : `asset ${asset.index}`);

/** A value that has no unit. An absent address and an empty set have no text. */
function plain(value: any): string {
  if (value === null) return "";
  if (Array.isArray(value)) return value.map(plain).join(", ");
  return typeof value === "object" ? assetLabel(value) : String(value);
}

function line(constraint: Constraint): string {
  const { kind, scope, ...values } = expanded(constraint);
  const subject = words(kind.replace(/_config$/, ""));
  const title = subject[0].toUpperCase() + subject.slice(1) + (scope ? ` in ${assetLabel(scope)}` : "");
  const parts = Object.keys(KINDS[kind][1]).flatMap((name) => {
    const unit = Object.keys(UNITS).find((ending) => name.endsWith(ending)) ?? "";
    const text = unit ? UNITS[unit](BigInt(values[name])) : plain(values[name]);
    const label = kind === `allowed_${name}` ? "" : `${words(name.slice(0, name.length - unit.length))} `;
    return text ? [label + text] : [];
  });
  return parts.length ? `${title}: ${parts.join("; ")}` : title;
}

function date(seconds: bigint): string {
  if (seconds === NEVER) return "disabled or replaced";
  if (seconds >= YEAR_10000) return "after the year 9999";
  return new Date(Number(seconds) * 1000).toISOString().replace("T", " ").replace(".000Z", " UTC");
}

/** The enclave derives the same lines, and refuses an activation that carries any others. */
export function limitsText(source: Draft, proposer: Address | null): string[] {
  // From the bytes, which gives the Pakt's own order and spelling.
  const { draft } = decompile(compile(source).canonicalSsz);
  const network = networkOf(draft);
  const { lossCaps, noEffect } = network === "ethereum_mainnet" ? ETHEREUM : HYPERLIQUID;
  return [
    ...lossCaps.filter((cap) => !find(draft, cap)).map((cap) => `WARNING: no ${words(cap)}`),
    ...(BigInt(proposer ?? 0) ? [] : ["WARNING: no proposer, so the host can trade too"]),
    `Network: ${words(network)}`,
    `Valid until: ${date(BigInt(draft.valid_until))}`,
    ...draft.constraints.map((each) => line(each) + (each.kind === noEffect ? " (no effect on this network)" : "")),
  ];
}
