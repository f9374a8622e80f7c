// This client against docs/vectors.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { hashTypedData } from "viem";
import { compile } from "./artifact.js";
import * as formats from "./formats.js";
import { bytes } from "./formats.js";
import { limitsText } from "./limits.js";

function vectors(name: string): any[] {
  const found = JSON.parse(readFileSync(new URL(`../../../docs/vectors/${name}.json`, import.meta.url), "utf8")).vectors;
  assert.ok(found.length);
  return found;
}

const onHyperliquid = ({ draft }: any) => !JSON.stringify(draft).includes("ethereum_mainnet");
const hex = (value: Uint8Array) => Buffer.from(value).toString("hex");

test("Hyperliquid Pakts have the published bytes and roots", () => {
  for (const vector of vectors("roots").filter(onHyperliquid)) {
    const { canonicalSsz, root } = compile(vector.draft);
    assert.deepEqual([hex(canonicalSsz), hex(root)], [vector.canonical_ssz, vector.pakt_root], vector.name);
  }
});

test("Hyperliquid Pakts have the published text", () => {
  for (const { name, draft, proposer, limits } of vectors("limits").filter(onHyperliquid)) {
    assert.deepEqual(limitsText(draft, `0x${proposer || "00".repeat(20)}`), limits, name);
  }
});

test("a draft that would be encoded as something else is an error", () => {
  const withOnly = (constraint: any) => () => compile({ version: 1, valid_until: "1", constraints: [constraint] });
  assert.throws(withOnly({ kind: "trade_size_cap", max_usd_micro: 2 ** 60 }), /as a string/);
  assert.throws(withOnly({ kind: "leverage_setting_cap", max_x: 259 }), /not a uint8/);
  assert.throws(withOnly({ kind: "rate_limit", max_actions: 1, window_sec: 5 }), /exactly these fields/);
});

test("activations have the published ids, digests and request hashes", () => {
  for (const vector of vectors("activations")) {
    const { deployment, account, typed_data: { message } } = vector;
    const id = formats.deploymentId({ config: bytes(deployment.config), publicKey: bytes(deployment.public_key) });
    const kind = account.kind === 1 ? "ACCOUNT_KIND_DELEGATED" : "ACCOUNT_KIND_WALLET";
    assert.equal(hex(formats.accountId(id, { owner: bytes(account.owner), label: account.label, kind })), vector.account_id);
    const { typedData, requestHash } = formats.activationRequest({ ...message, signedAtMs: BigInt(message.signedAtMs) });
    assert.deepEqual([hashTypedData(typedData), hex(requestHash)], [`0x${vector.digest}`, vector.request_hash]);
  }
});

test("proposals have the published digests and request hashes", () => {
  for (const vector of vectors("proposals")) {
    const { typedData, requestHash } = formats.proposalRequest(bytes(vector.deployment_id), {
      accountId: bytes(vector.account_id),
      paktRoot: bytes(vector.pakt_root),
      intent: bytes(vector.intent),
      deadlineMs: vector.deadline_ms,
    });
    assert.deepEqual([hashTypedData(typedData), hex(requestHash)], [`0x${vector.digest}`, vector.request_hash]);
  }
});

test("the published receipts open, and changed ones do not", () => {
  for (const batch of vectors("receipts")) {
    const key = bytes(batch.deployment.public_key);
    for (const { receipt, path, receipt_id } of batch.receipts) {
      const signed = { receipt: bytes(receipt), path: bytes(path), signature: bytes(batch.signature) };
      assert.equal(formats.openReceipt(key, signed).id, receipt_id);
      signed.receipt[signed.receipt.length - 1] ^= 1;
      assert.throws(() => formats.openReceipt(key, signed), /verification_failed/);
    }
  }
});
