// What can be checked of an execution context: the Pakt, and the addresses, that the owner signed.
import { type Address, type Hex, hexToBytes, toHex } from "viem";
import type { Account } from "./account.js";
import { type Draft, decompile, find } from "./artifact/ssz.js";
import { limitsText } from "./artifact/text.js";
import { equal, newChallenge } from "./bytes.js";
import { Fault, unverified, verify } from "./faults.js";
import type { Headroom, MarketContext } from "./generated/pakt/v1/context_pb.js";
import { type GetExecutionContextResponse, PaktService } from "./generated/pakt/v1/pakt_service_pb.js";
import { type ChainHead, ChainHeadSchema } from "./generated/pakt/v1/receipt_pb.js";
import type { Link } from "./link.js";
import { addressOf } from "./names.js";
import { openStatement } from "./statements.js";
import { activationData, isSignedBy } from "./typed-data.js";

export type Selection = { assets?: number[]; marksOnly?: boolean };

/** The owner signed this Pakt and these addresses, and the witness says that they are in force. */
export type Context = {
  root: Hex;
  draft: Draft;
  limits: string[];
  keyAddress: Address;
  proposer: Address | null;
  /** The address that holds the funds. */
  venueAccount: Address;
  /** Only the API's word. A false price cannot get an order past the Pakt's limits. */
  unverified: {
    markets: MarketContext[];
    headroom: Headroom[];
    facts: Record<string, string>;
    maxExpiresAfterMs: number;
    accountUnavailable: string;
  };
};

// An honest host and the witness disagree when an activation or a disable comes between their answers.
const ATTEMPTS = 3;
// Selects no receipt, and so only the head.
const PAST_THE_END = 2n ** 63n;

export async function readContext(link: Link, account: Account, selection: Selection): Promise<Context> {
  const accountId = hexToBytes(account.id);
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    let response;
    try {
      response = await link.settings.api.call(PaktService.method.getExecutionContext, { accountId, selection });
    } catch (error) {
      const saysInactive = error instanceof Fault && error.code === "pakt_not_active";
      if (saysInactive && (await readHead(link, accountId)).active) continue;
      throw error;
    }
    const context = await signedByOwner(link, account, response);
    const head = await readHead(link, accountId);
    if (head.active && equal(head.activationSignature, response.activation!.ownerSignature)) return context;
  }
  throw unverified("the API and the witness disagree on which Pakt is in force");
}

/** The API carries the witness's word, but cannot replay an older one: it answers a challenge drawn here. */
export async function readHead(link: Link, accountId: Uint8Array): Promise<ChainHead> {
  const { api, pins } = link.settings;
  const selection = { accountId, start: PAST_THE_END, limit: 1, challenge: newChallenge() };
  const { page } = await api.call(PaktService.method.listReceipts, { selection }).catch((error) => {
    // A caller would take these for the witness's word that there is no Pakt.
    const saysNoPakt = error instanceof Fault && ["not_found", "pakt_not_active"].includes(error.code);
    throw saysNoPakt ? unverified(`the API gave no signed head: ${error.detail}`) : error;
  });
  const head = openStatement(ChainHeadSchema, pins.witnessKey, "chain-head", page?.head);
  verify(
    equal(head.deploymentId, link.enclave.deploymentId) &&
      equal(head.accountId, accountId) &&
      equal(head.challenge, selection.challenge),
    "the witness's head is replayed, or for another account",
  );
  return head;
}

async function signedByOwner(link: Link, account: Account, response: GetExecutionContextResponse): Promise<Context> {
  const { activation, context } = response;
  verify(activation && context, "the context has no activation");
  const { owner, kind } = account.name;
  const { draft, root } = decompile(activation.canonicalSsz);
  const typedData = activationData({ ...link.enclave, accountId: hexToBytes(account.id) }, activation);
  verify(
    root === toHex(activation.paktRoot) && (await isSignedBy(owner, typedData, toHex(activation.ownerSignature))),
    "the API shows a Pakt that the owner did not sign",
  );
  const keyAddress = addressOf(activation.keyAddress);
  const proposer = activation.proposer.some(Boolean) ? addressOf(activation.proposer) : null;
  const { markets, headroom, facts, maxExpiresAfterMs, accountUnavailable } = context;
  return {
    root,
    draft,
    limits: limitsText(draft, proposer),
    keyAddress,
    proposer,
    venueAccount: find(draft, "sub_account")?.address ?? (kind === "wallet" ? keyAddress : owner),
    unverified: { markets, headroom, facts, maxExpiresAfterMs: Number(maxExpiresAfterMs), accountUnavailable },
  };
}
