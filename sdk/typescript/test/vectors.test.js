// The SDK against docs/vectors.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { create, fromBinary } from "@bufbuild/protobuf";
import { hashTypedData, toHex } from "viem";
import { ActivationSchema } from "../dist/generated/pakt/v1/consent_pb.js";
import { ProposalSchema } from "../dist/generated/pakt/v1/proposal_pb.js";
import { compile, decompile, limitsText, prepareDisable } from "../dist/index.js";
import { KINDS } from "../dist/artifact/kinds.js";
import { accountId } from "../dist/names.js";
import { openReceipt } from "../dist/statements.js";
import { activationData, activationHash, proposalData, proposalHash } from "../dist/typed-data.js";

function vectors(name) {
  const found = JSON.parse(readFileSync(new URL(`../../../docs/vectors/${name}.json`, import.meta.url))).vectors;
  assert.ok(found.length);
  return found;
}

const bytes = (digits) => Uint8Array.from(Buffer.from(digits, "hex"));
const hex = (value) => Buffer.from(value).toString("hex");
const nameOf = ({ owner, label, kind }) => ({ owner: `0x${owner}`, label, kind: kind === 1 ? "delegated" : "wallet" });

test("Pakts have the published bytes and roots, which decode again", () => {
  for (const { name, draft, canonical_ssz, pakt_root } of vectors("roots")) {
    const { canonicalSsz, root } = compile(draft);
    assert.deepEqual([hex(canonicalSsz), root], [canonical_ssz, `0x${pakt_root}`], name);
    assert.equal(decompile(bytes(canonical_ssz)).root, root, name);
  }
});

test("Pakts have the published text, for every kind", () => {
  const kinds = new Set();
  for (const { name, draft, proposer, limits, pakt_root } of vectors("limits")) {
    assert.deepEqual(limitsText(draft, proposer ? `0x${proposer}` : null), limits, name);
    assert.equal(compile(draft).root, `0x${pakt_root}`, name);
    for (const { kind } of draft.constraints) kinds.add(kind);
  }
  assert.deepEqual([...kinds].sort(), Object.keys(KINDS).sort());
});

test("a draft that would be encoded as something else is an error", () => {
  const withOnly = (constraint) => () => compile({ version: 1, valid_until: "1", constraints: [constraint] });
  assert.throws(withOnly({ kind: "trade_size_cap", max_usd_micro: 2 ** 60 }), /as a string/);
  assert.throws(withOnly({ kind: "leverage_setting_cap", max_x: 259 }), /not a uint8/);
  assert.throws(withOnly({ kind: "rate_limit", max_actions: 1, window_sec: 5 }), /exactly these fields/);
  assert.throws(withOnly({ kind: "bitcoin_recipients", addresses: ["bc1q\nDaily loss cap"] }), /letters and digits/);
});

test("bytes that say more than their draft are refused", () => {
  const constraints = [{ kind: "require_stop_loss" }];
  const { canonicalSsz } = compile({ version: 1, valid_until: 1, constraints });
  assert.throws(() => decompile(Uint8Array.of(...canonicalSsz, 1)), /not canonical/);
});

test("activations have the published ids, digests and request hashes", () => {
  for (const vector of vectors("activations")) {
    const deploymentId = bytes(vector.deployment_id);
    const id = accountId(deploymentId, nameOf(vector.account));
    const activation = create(ActivationSchema, {
      paktRoot: bytes(vector.pakt_root),
      keyAddress: bytes(vector.key_address),
      proposer: bytes(vector.proposer),
      signedAtMs: BigInt(vector.signed_at_ms),
      limits: vector.limits,
      token: bytes(vector.token),
    });
    const data = activationData({ deploymentId, environment: vector.environment, accountId: id }, activation);
    assert.deepEqual(
      [hex(id), hashTypedData(data), hex(activationHash(data))],
      [vector.account_id, `0x${vector.digest}`, vector.request_hash],
    );
  }
});

test("proposals have the published digests and request hashes", () => {
  for (const vector of vectors("proposals")) {
    const proposal = fromBinary(ProposalSchema, bytes(vector.proposal));
    const deploymentId = bytes(vector.deployment_id);
    assert.equal(hashTypedData(proposalData(deploymentId, proposal)), `0x${vector.digest}`);
    assert.equal(hex(proposalHash(deploymentId, proposal)), vector.request_hash);
  }
});

test("disables have the published digests", () => {
  for (const { environment, deployment, deployment_id, account, signed_at_ms, digest } of vectors("disables")) {
    const keys = { witness_key: deployment.public_key, attestor_key: deployment.public_key };
    const simulated_root = environment === "simulated" ? "00" : undefined;
    const pins = { environment, deployment_id, mrenclave: [toHex(0, { size: 32 })], simulated_root, ...keys };
    const { typedData } = prepareDisable({ url: "http://127.0.0.1", pins, clock: () => signed_at_ms }, nameOf(account));
    assert.equal(hashTypedData(typedData), `0x${digest}`);
  }
});

test("the published receipts open, and changed ones do not", () => {
  for (const batch of vectors("receipts")) {
    const key = bytes(batch.deployment.public_key);
    for (const { receipt, path, receipt_id } of batch.receipts) {
      const signed = { receipt: bytes(receipt), path: bytes(path), signature: bytes(batch.signature) };
      assert.equal(openReceipt(key, signed).id, receipt_id);
      signed.receipt[signed.receipt.length - 1] ^= 1;
      assert.throws(() => openReceipt(key, signed), /verification_failed/);
    }
  }
});
