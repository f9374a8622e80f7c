// Against `pakt sandbox`: onboard a new owner, trade, and get refused. Usage: main.js PROFILE
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type Address, recoverAddress, toHex } from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";
import type { Draft } from "./artifact.js";
import { Pakt, type Pins } from "./client.js";
import { verify } from "./formats.js";
import { type Access, Host } from "./transport.js";

type Profile = Pins & {
  host: string;
  host_access?: Partial<Record<"ca" | "certificate" | "certificate_key" | "token_file" | "token", string>>;
  attestor_key: string;
  state_source_id?: number;
  hyperliquid_url: string;
};

const BTC = 0;
// A reservation lasts as long as its signature, so keep it short.
const LIFETIME_MS = 15_000;

function accessOf({ host_access: settings = {} }: Profile, profilePath: string): Access {
  const read = (path?: string) => (path ? readFileSync(resolve(dirname(profilePath), path)) : undefined);
  return {
    ca: read(settings.ca),
    certificate: read(settings.certificate),
    key: read(settings.certificate_key),
    token: settings.token ?? read(settings.token_file)?.toString().trim(),
  };
}

function draftFor(owner: Address, key: Address, profile: Profile): Draft {
  const btc = {
    chain: { kind: "hyperliquid_mainnet" },
    asset: { kind: "venue_index", index: BTC },
    oracle: { kind: "hyperliquid_mark" },
  };
  return {
    version: 1,
    valid_until: "18446744073709551615",
    constraints: [
      { kind: "identity_config", agent_key: key, master_key: owner },
      { kind: "oracle_config", pubkey: profile.attestor_key },
      { kind: "state_source_config", pubkey: profile.attestor_key, state_source_id: profile.state_source_id ?? 1 },
      { kind: "heartbeat_config", max_staleness_secs: 60 },
      { kind: "expiry_config", delta_secs: 120 },
      { kind: "allowed_assets", assets: [btc] },
      { kind: "effective_rate_collar", min_rate_micro: 996_000, max_rate_micro: 1_004_000 },
      { kind: "trade_size_cap", max_usd_micro: 100_000_000 },
      { kind: "leverage_cap", max_centi_x: 300 },
    ],
  };
}

async function post(url: string, body: string): Promise<unknown> {
  const reply = await fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body });
  if (!reply.ok) throw new Error(`${url}: HTTP ${reply.status}: ${await reply.text()}`);
  return reply.json();
}

async function run(host: Host, profile: Profile) {
  const pakt = await Pakt.connect(host, profile);
  // In production the owner signs in their own wallet, and the agent holds the proposer key.
  const owner = privateKeyToAccount(generatePrivateKey());
  const proposer = privateKeyToAccount(generatePrivateKey());

  const account = await pakt.createAccount(owner.address, "example/main");
  console.log(`Owner ${owner.address} has the verified key ${account.keyAddress}`);

  // These stand in for the owner's deposit and their approveAgent action at the venue.
  const control = (method: string, ...args: unknown[]) =>
    post(`${profile.hyperliquid_url}/control`, JSON.stringify({ method, args }));
  await control("fund", owner.address, "1000");
  await control("approve_agent", owner.address, account.keyAddress);

  const draft = draftFor(owner.address, account.keyAddress, profile);
  const { root, ...activated } = await pakt.activate(account, draft, proposer.address, owner);
  console.log(`${activated.outcome.status} ${activated.receiptId}: Pakt ${toHex(root).slice(2)}`);

  const { maxPrice } = await pakt.market(account, BTC);
  let nonce = 0;
  for (const sz of ["0.001", "0.01"]) {
    nonce = Math.max(nonce + 1, Date.now());
    const order = { legs: [{ asset: BTC, isBuy: true, limitPx: maxPrice, sz }], nonce, expiresAfterMs: nonce + LIFETIME_MS };
    const { receiptId, outcome } = await pakt.propose(account, root, { preparedHyperliquidOrder: order }, proposer);
    if (outcome.status !== "SIGNED_NOT_SUBMITTED") {
      console.log(`${outcome.status} ${receiptId}: ${outcome.reason}`);
      continue;
    }
    const signer = await recoverAddress({ hash: outcome.digest, signature: outcome.signature });
    verify(signer.toLowerCase() === account.keyAddress, "the order is signed by another key");
    // The submission is the exact body to send.
    const reply = await post(`${profile.hyperliquid_url}/exchange`, outcome.submission);
    console.log(`${outcome.status} ${receiptId}: the venue says ${JSON.stringify(reply)}`);
  }
}

async function main(profilePath?: string) {
  if (!profilePath) throw new Error("give the path of a sandbox's profile.json");
  // TextDecoder drops a byte-order mark.
  const profile: Profile = JSON.parse(new TextDecoder().decode(readFileSync(profilePath)));
  if (profile.environment !== "simulated") throw new Error("this example funds a throwaway owner, so it needs a sandbox");
  const host = new Host(profile.host, accessOf(profile, profilePath));
  await run(host, profile).finally(() => host.close());
}

await main(process.argv[2]).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
