// A Hyperliquid Pakt's limits as the lines that its owner signs, as docs/reference/formats.md defines them.
import type { Address } from "viem";
import { type Asset, type Constraint, type Draft, expanded, KINDS } from "./artifact.js";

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
  const units = [["day", 86_400n], ["hour", 3_600n], ["minute", 60n]] as const;
  const [unit, size] = units.find(([, each]) => seconds >= each && seconds % each === 0n) ?? ["second", 1n];
  return `${decimal(seconds / size, 0)} ${unit}${seconds === size ? "" : "s"}`;
}

/** By the ending of a field's name. The first that fits counts. */
const UNITS: Record<string, (value: bigint) => string> = {
  _usd_micro: (value) => `$${decimal(value, 6).replace(/\.\d$/, (tenths) => `${tenths}0`)}`,
  _micro: (value) => `${decimal(value, 4)}%`,
  _micro_per_hour: (value) => `${decimal(value, 4)}% per hour`,
  _bps: (value) => `${decimal(value, 2)}%`,
  _tenths_bp: (value) => `${decimal(value, 3)}%`,
  _centi_x: (value) => `${decimal(value, 2, false)}x`,
  _x: (value) => `${value}x`,
  _secs: duration,
  _on_chain: (value) => (value ? "asset" : ""),
};

/** A value that has no unit. Sets are written in their encoded order, and hex in lower case. */
function plain(name: string, value: any): string {
  if (name === "assets") {
    const indexes = (value as Asset[]).map(({ asset }) => asset.index).sort((a, b) => a - b);
    return indexes.map((index) => `asset ${index}`).join(", ");
  }
  if (Array.isArray(value)) return [...value].sort().join(", ");
  if (value === null) return "";
  return /^\d+$/.test(value) ? BigInt(value).toString() : value.toLowerCase();
}

function line({ kind, scope, ...values }: Constraint): string {
  const subject = words(kind.replace(/_config$/, ""));
  const title = subject[0].toUpperCase() + subject.slice(1) + (scope ? ` in asset ${scope.asset.index}` : "");
  const parts = Object.keys(KINDS[kind][1]).flatMap((name) => {
    const unit = Object.keys(UNITS).find((ending) => name.endsWith(ending)) ?? "";
    const text = unit ? UNITS[unit](BigInt(values[name] as string)) : plain(name, values[name]);
    const label = kind === `allowed_${name}` ? "" : `${words(name.slice(0, name.length - unit.length))} `;
    return text ? [label + text] : [];
  });
  const remark = kind === "collateral_movement" ? " (no effect on this network)" : "";
  return (parts.length ? `${title}: ${parts.join("; ")}` : title) + remark;
}

function date(seconds: bigint): string {
  if (seconds === NEVER) return "disabled or replaced";
  if (seconds >= YEAR_10000) return "after the year 9999";
  return new Date(Number(seconds) * 1000).toISOString().replace("T", " ").replace(".000Z", " UTC");
}

function network(draft: Draft): string {
  const { assets, chain } = draft.constraints.find(({ kind }) => kind === "allowed_assets") as any;
  return assets === "any" ? (chain?.kind ?? "hyperliquid_mainnet") : assets[0].chain.kind;
}

/** Takes a draft that `compile` has accepted. The enclave derives the same lines, and refuses any others. */
export function limitsText(draft: Draft, proposer: Address): string[] {
  const scopeOf = ({ scope }: Constraint) => scope?.asset.index ?? -1;
  const constraints = draft.constraints
    .map(expanded)
    .sort((a, b) => KINDS[a.kind][0] - KINDS[b.kind][0] || scopeOf(a) - scopeOf(b));
  const missing = ["daily_loss_cap", "total_loss_cap"].filter((cap) => !constraints.some(({ kind }) => kind === cap));
  return [
    ...missing.map((cap) => `WARNING: no ${words(cap)}`),
    ...(BigInt(proposer) ? [] : ["WARNING: no proposer, so the host can trade too"]),
    `Network: ${words(network(draft))}`,
    `Valid until: ${date(BigInt(draft.valid_until))}`,
    ...constraints.map(line),
  ];
}
