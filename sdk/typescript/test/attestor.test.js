// The sample of evidence, signed by the pinned key or by one that it has certified.
import assert from "node:assert/strict";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import { secp256k1 } from "@noble/curves/secp256k1";
import { verifySample } from "../dist/attestation/attestor.js";
import { SignedSchema } from "../dist/generated/pakt/v1/common_pb.js";
import { CertificateSchema, EvidenceQuerySchema, EvidenceSchema } from "../dist/generated/pakt/v1/evidence_pb.js";
import { hash } from "../dist/statements.js";

const [named, certified, stranger] = [1, 2, 3].map((byte) => new Uint8Array(32).fill(byte));
const pins = { attestorKey: secp256k1.getPublicKey(named), stateSourceId: 1n };
const encode = (schema, value) => toBinary(schema, create(schema, value));

function signed(key, name, schema, value) {
  const payload = encode(schema, value);
  return encode(SignedSchema, { payload, signature: secp256k1.sign(hash(name, payload), key).toDERRawBytes() });
}

function sample(key, changes) {
  const query = encode(EvidenceQuerySchema, { kind: { case: "sample", value: {} } });
  return signed(key, "evidence", EvidenceSchema, { query, stateSourceId: 1n, ...changes });
}

function certifiedSample(issuer, notAfterMs = 2000n) {
  const terms = { signingKey: secp256k1.getPublicKey(certified), notBeforeMs: 1000n, notAfterMs };
  return sample(certified, { certificate: signed(issuer, "certificate", CertificateSchema, terms) });
}

test("only the pinned key and state source pass", () => {
  verifySample(sample(named), pins, 0);
  assert.throws(() => verifySample(sample(stranger), pins, 0), /not signed by the pinned key/);
  assert.throws(() => verifySample(sample(named, { stateSourceId: 2n }), pins, 0), /state source is 2/);
  assert.throws(() => verifySample(sample(named, { query: new Uint8Array() }), pins, 0), /not a sample/);
});

test("a certified key passes only while its certificate lasts", () => {
  for (const nowMs of [1000, 1999]) verifySample(certifiedSample(named), pins, nowMs);
  for (const nowMs of [999, 2000])
    assert.throws(() => verifySample(certifiedSample(named), pins, nowMs), /not valid now/);
  assert.throws(() => verifySample(certifiedSample(stranger), pins, 1000), /Certificate is not signed/);
  assert.throws(() => verifySample(certifiedSample(named, 1001n + 32n * 86_400_000n), pins, 1000), /over 32 days/);
});
