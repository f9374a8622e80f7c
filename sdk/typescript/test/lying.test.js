// The SDK against an API that lies. Each test changes one thing in a true answer.
import assert from "node:assert/strict";
import { afterEach, before, test } from "node:test";
import { fromBinary, fromJson, toBinary } from "@bufbuild/protobuf";
import { secp256k1 } from "@noble/curves/secp256k1";
import { hexToBytes, toHex } from "viem";
import { WitnessStatusSchema } from "../dist/generated/pakt/v1/deployment_pb.js";
import { SignedReceiptSchema } from "../dist/generated/pakt/v1/receipt_pb.js";
import { compile, connect, prepareDisable } from "../dist/index.js";
import { Link } from "../dist/link.js";
import { settingsOf } from "../dist/settings.js";
import { hash } from "../dist/statements.js";
import { all, caughtUp, fault, lyingApi, newKey, pins, replaying, trader } from "./sandbox.js";

let t;
let other;
before(async () => {
  [t, other] = [await trader(), await trader()];
  await t.buy("0.01");
  await t.buy("0.01");
});
afterEach(() => Object.keys(t.lies).forEach((route) => delete t.lies[route]));

const refuses = (call, message) => assert.rejects(call, { code: "verification_failed", message });
const base64 = (bytes) => Buffer.from(bytes).toString("base64");
const idOf = ({ account }) => base64(Buffer.from(account.id.slice(2), "hex"));
const neverSigns = { signTypedData: () => assert.fail("the wallet was asked") };
const feed = () => caughtUp(t.pakt.decisions({ accountId: t.account.id }));

function flipped(encoded, at = -1) {
  const bytes = Buffer.from(encoded, "base64");
  bytes[(at + bytes.length) % bytes.length] ^= 1;
  return base64(bytes);
}

function edit(route, change) {
  t.lies[route] = async (_, ask) => {
    const answer = await ask();
    change(answer);
    return answer;
  };
}

function withChanged(kind, values) {
  const { draft } = t.review;
  return compile({
    ...draft,
    constraints: draft.constraints.map((each) => (each.kind === kind ? { ...each, ...values } : each)),
  });
}

function drafts({ canonicalSsz, root }) {
  edit("DraftPakt", (answer) =>
    Object.assign(answer, { canonical_ssz: toHex(canonicalSsz).slice(2), pakt_root: root.slice(2) }),
  );
}

test("an enclave that is not the pinned one", async () => {
  const pinning = (changes) => connect(lyingApi({ pins: { ...pins, ...changes } }).options);
  const zeros = "00".repeat(32);
  await refuses(pinning({ mrenclave: [zeros] }), /wrong measurement/);
  await refuses(pinning({ deployment_id: zeros }), /the deployment is 0x/);
  await refuses(pinning({ witness_key: pins.attestor_key }), /witness key/);
  await refuses(pinning({ governance: { keys: [t.owner.address], threshold: 1, delay_secs: 1 } }), /governance/);
  await refuses(pinning({ environment: "sgx", simulated_root: null }), /not sgx/);
  await refuses(pinning({ allow_tcb: ["OutOfDate"] }), /TCB status/);
  await refuses(pinning({ simulated_root: "3000" }), /quote does not verify/);
});

test("a forged or replayed attestation", async () => {
  edit("GetAttestation", ({ attestation }) => (attestation.quote = flipped(attestation.quote, 112)));
  await refuses(connect(t.options), /quote does not verify/);
  let old;
  edit("GetAttestation", (answer) => (old = answer));
  await connect(t.options);
  edit("GetAttestation", (answer) => (answer.attestation = old.attestation));
  await refuses(connect(t.options), /quote is replayed/);
  edit("GetAttestation", (answer) => (answer.witness_status = old.witness_status));
  await refuses(connect(t.options), /status is replayed/);
  edit("GetAttestation", ({ witness_status }) => (witness_status.payload = flipped(witness_status.payload)));
  await refuses(connect(t.options), /WitnessStatus is not signed/);
  t.lies.GetAttestation = () => ({});
  await refuses(connect(t.options), /no deployment/);
});

test("an enclave that the witness has retired", async () => {
  const witnessKey = process.env.PAKT_WITNESS_KEY;
  edit("GetAttestation", (answer) => {
    const status = fromBinary(WitnessStatusSchema, Buffer.from(answer.witness_status.payload, "base64"));
    const retiredMeasurements = [hexToBytes(t.pakt.enclave.quote.mrenclave)];
    const payload = toBinary(WitnessStatusSchema, { ...status, retiredMeasurements });
    const signature = secp256k1.sign(hash("witness-status", payload), witnessKey).toDERRawBytes();
    answer.witness_status = { payload: base64(payload), signature: base64(signature) };
  });
  await refuses(connect(t.options), /retired by an upgrade/);
});

test("another key than the account's", async () => {
  const keyAddress = () => t.pakt.account(t.account.name).keyAddress();
  edit("CreateAccount", (answer) => (answer.key_address = base64(new Uint8Array(20))));
  assert.equal(await keyAddress(), await t.account.keyAddress());
  edit("CreateAccount", ({ key_statement }) => (key_statement.payload = flipped(key_statement.payload)));
  await refuses(keyAddress(), /KeyStatement is not signed/);
  t.lies.CreateAccount = ({ account }, ask) => ask({ account: { ...account, label: "another" } });
  await refuses(keyAddress(), /for another account/);
});

test("a draft with another root, other keys or other limits", async () => {
  const draft = (source = { template: "balanced" }) => t.account.draft({ ...source, proposer: t.proposer.address });
  edit("DraftPakt", (answer) => (answer.pakt_root = "00".repeat(32)));
  await refuses(draft(), /root is not that of its Pakt/);
  for (const [kind, values] of [
    ["identity_config", { agent_key: newKey().address }],
    ["identity_config", { master_key: null }],
    ["oracle_config", { pubkey: pins.witness_key }],
    ["state_source_config", { state_source_id: 2 }],
  ]) {
    drafts(withChanged(kind, values));
    await refuses(draft(), /names other keys/);
  }
  drafts(withChanged("trade_size_cap", { max_usd_micro: 9e12 }));
  await refuses(draft({ draft: t.review.draft }), /changed the draft's limits/);
  // A template is the API's to fill in. The text tells the truth about it, whatever the summary says.
  assert.ok((await draft()).limits.includes("Trade size cap: max $9,000,000"));
});

test("no token, or another attestor, before the wallet is asked", async () => {
  t.lies.GetActivationToken = () => ({ token: "" });
  await refuses(t.account.activate(t.review, neverSigns), /token is not 32 bytes/);
  edit("GetSampleEvidence", (answer) => (answer.evidence = flipped(answer.evidence)));
  await refuses(t.account.activate(t.review, neverSigns), /not signed by the pinned key/);
});

test("an activation that was never made", async () => {
  const { account, review, owner, lies } = other;
  lies.ActivatePakt = replaying();
  await account.activate(review, owner);
  await refuses(account.activate(review, owner), /answers another request/);
});

test("a refusal passed off as a signature, or another request's receipt", async () => {
  edit("ProposeExecution", ({ decision }) => (decision.outcome = { status: "SIGNED_NOT_SUBMITTED", submission: "{}" }));
  const { status, submission } = await t.buy("0.01");
  assert.deepEqual([status, submission], ["REFUSED_NOT_SIGNED", ""]);
  edit("ProposeExecution", ({ decision: { receipt } }) => (receipt.receipt = flipped(receipt.receipt)));
  await refuses(t.buy("0.01"), /not signed by this deployment/);
  t.lies.ProposeExecution = replaying();
  await t.buy("0.01");
  await refuses(t.buy("0.01"), /answers another request/);
  edit("CheckExecution", ({ outcome }) => (outcome.status = "SIGNED_NOT_SUBMITTED"));
  await refuses(t.account.check(t.review.root, t.order("0.01")), /dry run/);
});

test("a Pakt that the owner did not sign, or that is not in force", async () => {
  const looser = withChanged("trade_size_cap", { max_usd_micro: 9e12 });
  edit("GetExecutionContext", ({ activation }) => (activation.canonical_ssz = base64(looser.canonicalSsz)));
  await refuses(t.account.context(), /did not sign/);
  edit("GetExecutionContext", ({ activation }) => (activation.proposer = ""));
  await refuses(t.account.context(), /did not sign/);
  t.lies.GetExecutionContext = () => fault(409, "pakt_not_active", "fix");
  await refuses(t.account.context(), /disagree/);
  t.lies.GetExecutionContext = replaying();
  await t.account.context();
  await t.account.activate(t.review, t.owner);
  await refuses(t.account.context(), /disagree/);
  t.lies.ListReceipts = replaying();
  await t.account.head();
  await refuses(t.account.head(), /head is replayed/);
});

test("a chain with a receipt left out", async () => {
  for (const cut of [(records) => records.shift(), (records) => records.splice(1, 1), (records) => records.splice(0)]) {
    edit("ListReceipts", ({ page }) => cut(page.records));
    await refuses(all(t.account.receipts()), /left out receipt/);
  }
});

test("a feed that forges, misnames, drops, repeats or reorders", async () => {
  for (const [change, message] of [
    [
      ([
        {
          decision: { receipt },
        },
      ]) => (receipt.receipt = flipped(receipt.receipt)),
      /not signed by this deployment/,
    ],
    [([{ account }]) => (account.label = "another"), /another account's/],
    [(entries) => entries.splice(1, 1), /does not follow/],
    [(entries) => entries.push(entries.at(-1)), /does not follow/],
    [(entries) => entries.reverse(), /does not follow/],
  ]) {
    edit("ListDecisions", ({ entries }) => change(entries));
    await refuses(feed(), message);
  }
  t.lies.ListDecisions = (request, ask) => ask({ ...request, account_id: idOf(other) });
  await refuses(feed(), /another account's decision/);
});

test("a disable that was never made", async () => {
  const answering = (answer) => {
    t.lies["witness/DisableAccount"] = t.lies.DisablePakt = () => answer;
    return t.account.disable(t.owner);
  };
  let others;
  other.lies["witness/DisableAccount"] = async (_, ask) => (others = await ask());
  await other.account.disable(other.owner);
  await refuses(answering({}), /not disabled: .*not signed/);
  await refuses(answering(others), /not disabled: .*answers another request/);
  assert.equal((await t.account.head()).active, true);
});

test("an old disable, once the owner has activated again", async () => {
  const { account, review, owner, options } = t;
  const { typedData, submit } = prepareDisable(options, account.name);
  const signature = await owner.signTypedData(typedData);
  t.lies["witness/DisableAccount"] = t.lies.DisablePakt = replaying();
  await submit(signature);
  await account.activate(review, owner);
  await refuses(account.disable(owner), /answers another request/);
  delete t.lies["witness/DisableAccount"];
  await assert.rejects(submit(signature), { code: "invalid_request" });
});

test("a receipt from other code than was attested", async () => {
  let signed;
  other.lies.ListDecisions = async (_, ask) => {
    const page = await ask();
    signed = fromJson(SignedReceiptSchema, page.entries[0].decision.receipt);
    return page;
  };
  await caughtUp(other.pakt.decisions({ accountId: other.account.id }));
  const link = await Link.open(settingsOf(t.options));
  const open = () => link.openDecision(signed, hexToBytes(other.account.id));
  // As if the quote had been of other code, which the pins name.
  link.settings.pins.measurements = [new Uint8Array(32)];
  link.attest = async () => {};
  await refuses(open(), /which is not pinned/);
  link.enclave.retiredMeasurements = [link.enclave.quote.mrenclave];
  assert.equal((await open()).status, "ACTIVATED");
});
