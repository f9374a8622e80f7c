// From a draft to the owner's approval. The API drafts, but all that is signed is worked out here.
import { create } from "@bufbuild/protobuf";
import { type Address, type Hex, hexToBytes, toHex } from "viem";
import type { Account } from "./account.js";
import { type Constraint, compile, type Draft, decompile, networkOf } from "./artifact/ssz.js";
import { limitsText } from "./artifact/text.js";
import { verifySample } from "./attestation/attestor.js";
import { fromHex } from "./bytes.js";
import { Fault, invalid, parsing, verify } from "./faults.js";
import { ActivationSchema } from "./generated/pakt/v1/consent_pb.js";
import { PaktService } from "./generated/pakt/v1/pakt_service_pb.js";
import type { Decision, Link } from "./link.js";
import { accountMessage, addressBytes } from "./names.js";
import { activationData, activationHash, ownerSignature, type TypedData } from "./typed-data.js";

export type DraftRequest = ({ template: string } | { draft: Draft } | { config: object }) & {
  /** Who may propose. With null the host can trade too, and the text says so. */
  proposer: Address | null;
  /** Scales a template's limits, and prices the worst loss. */
  depositUsd?: number | string;
  /** The draft in force, to say what changes. */
  replaces?: Draft;
};

/** The API's explanation of a Pakt. Nothing vouches for it. */
export type Summary = {
  headline: { label: string; text: string }[];
  warnings: string[];
  allowed: string[];
  not_allowed: string[];
  [more: string]: unknown;
};

export type Review = {
  draft: Draft;
  proposer: Address | null;
  root: Hex;
  /** Derived here from the Pakt's bytes. The owner signs these lines, so show them. */
  limits: string[];
  unverifiedSummary: Summary;
};

export type PreparedActivation = {
  root: Hex;
  limits: string[];
  typedData: TypedData;
  /** Sending the same signature again gets the same answer. */
  submit(signature: Hex): Promise<Decision>;
};

export async function reviewDraft(link: Link, account: Account, request: DraftRequest): Promise<Review> {
  requireProposer(request.proposer);
  const { api, pins } = link.settings;
  const key = await account.keyAddress();
  const answer = await api.post("DraftPakt", {
    template: "template" in request ? request.template : undefined,
    draft: "draft" in request ? request.draft : "config" in request ? request.config : undefined,
    deposit_usd: request.depositUsd,
    replaces: request.replaces,
    keys: {
      agent_key: key,
      master_key: account.name.owner,
      attestor_key: toHex(pins.attestorKey),
      state_source_id: String(pins.stateSourceId),
    },
  });
  const { draft, root } = decompile(parsing("the review", () => fromHex(answer.canonical_ssz, "canonical_ssz")));
  verify(`0x${answer.pakt_root}` === root, "the review's root is not that of its Pakt");
  requireHyperliquid(draft);
  const keys = keyConstraints(link, account, key);
  verify(
    compile(withKeys(draft, keys)).root === root,
    "the drafted Pakt names other keys than the account's and the pins'",
  );
  if ("draft" in request) {
    verify(compile(withKeys(request.draft, keys)).root === root, "the API changed the draft's limits");
  }
  const { proposer } = request;
  return { draft, proposer, root, limits: limitsText(draft, proposer), unverifiedSummary: answer.summary };
}

export async function prepareActivation(
  link: Link,
  account: Account,
  { draft, proposer }: Pick<Review, "draft" | "proposer">,
): Promise<PreparedActivation> {
  const { api, pins, clock } = link.settings;
  const proposerBytes = requireProposer(proposer);
  if (!link.enclave.takesTokens) {
    throw new Fault("execution_not_integrated", "this enclave is too old to activate on: its provider must upgrade it");
  }
  // 1. The Pakt names this account's key and owner, and the pinned attestor, which the host really uses.
  const key = await account.keyAddress();
  const { canonicalSsz, root } = compile(draft);
  requireHyperliquid(draft);
  if (compile(withKeys(draft, keyConstraints(link, account, key))).root !== root) {
    throw invalid("the draft names other keys than the account's and the pins': pass it through `draft` first");
  }
  verifySample((await api.call(PaktService.method.getSampleEvidence, {})).evidence, pins, clock());

  // 2. The enclave would refuse a later date, and a host could keep the activation until it came.
  await link.requireClockNotAhead();

  // 3. Without a token the message would take the older form, which shows no limits and outlives a disable.
  const name = accountMessage(account.name);
  const { token } = await api.call(PaktService.method.getActivationToken, { account: name });
  verify(token.length === 32, "the activation token is not 32 bytes");

  const limits = limitsText(draft, proposer);
  const unsigned = create(ActivationSchema, {
    account: name,
    canonicalSsz,
    paktRoot: hexToBytes(root),
    keyAddress: hexToBytes(key),
    proposer: proposerBytes,
    signedAtMs: BigInt(clock()),
    limits,
    token,
  });
  const accountId = hexToBytes(account.id);
  const typedData = activationData({ ...link.enclave, accountId }, unsigned);
  const submit = async (signature: Hex) => {
    const activation = { ...unsigned, ownerSignature: await ownerSignature(account.name.owner, typedData, signature) };
    const { decision } = await api.callUntilKnown(PaktService.method.activatePakt, { activation });
    return link.openAnswer(decision?.receipt, accountId, activationHash(typedData));
  };
  return { root, limits, typedData, submit };
}

/** Leaving it out by mistake must not let the host trade. */
function requireProposer(proposer: Address | null): Uint8Array {
  return proposer === null ? new Uint8Array() : addressBytes(proposer, "proposer");
}

function requireHyperliquid(draft: Draft): void {
  if (networkOf(draft) === "ethereum_mainnet")
    throw invalid("an Ethereum Pakt needs a wallet account: use `pakt onboard`");
}

function keyConstraints({ settings: { pins } }: Link, account: Account, key: Address): Constraint[] {
  const pubkey = toHex(pins.attestorKey);
  return [
    { kind: "identity_config", agent_key: key, master_key: account.name.owner },
    { kind: "oracle_config", pubkey },
    { kind: "state_source_config", pubkey, state_source_id: String(pins.stateSourceId) },
  ];
}

function withKeys(draft: Draft, keys: Constraint[]): Draft {
  const limits = draft.constraints.filter(({ kind }) => !keys.some((key) => key.kind === kind));
  return { ...draft, constraints: [...keys, ...limits] };
}
