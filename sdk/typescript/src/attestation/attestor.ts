// Before an owner signs: does the host's attestor hold the key that the Pakt is to trust?
// Under any other key the enclave would sign nothing, exits included.
import { create, toBinary } from "@bufbuild/protobuf";
import { toHex } from "viem";
import { equal } from "../bytes.js";
import { verify } from "../faults.js";
import { SignedSchema } from "../generated/pakt/v1/common_pb.js";
import { CertificateSchema, EvidenceQuerySchema, EvidenceSchema } from "../generated/pakt/v1/evidence_pb.js";
import type { ParsedPins } from "../pins.js";
import { decode, isSigned, openStatement } from "../statements.js";

const MAX_CERTIFICATE_LIFE_MS = 32n * 86_400_000n;

export function verifySample(encoded: Uint8Array, { attestorKey, stateSourceId }: ParsedPins, nowMs: number): void {
  const signed = decode(SignedSchema, encoded);
  const evidence = decode(EvidenceSchema, signed.payload);
  const key = evidence.certificate.length ? certifiedKey(attestorKey, evidence.certificate, nowMs) : attestorKey;
  verify(
    isSigned(key, "evidence", signed.payload, signed.signature),
    `the attestor's evidence is not signed by the pinned key ${toHex(attestorKey)}`,
  );
  const query = create(EvidenceQuerySchema, { kind: { case: "sample", value: {} } });
  verify(equal(evidence.query, toBinary(EvidenceQuerySchema, query)), "the attestor's evidence is not a sample");
  verify(
    evidence.stateSourceId === stateSourceId,
    `the attestor's state source is ${evidence.stateSourceId}, not the pinned ${stateSourceId}`,
  );
}

function certifiedKey(namedKey: Uint8Array, encoded: Uint8Array, nowMs: number): Uint8Array {
  const certificate = openStatement(CertificateSchema, namedKey, "certificate", decode(SignedSchema, encoded));
  const { notBeforeMs, notAfterMs } = certificate;
  verify(notAfterMs - notBeforeMs <= MAX_CERTIFICATE_LIFE_MS, "the attestor's certificate lasts over 32 days");
  verify(notBeforeMs <= nowMs && nowMs < notAfterMs, "the attestor's certificate is not valid now");
  return certificate.signingKey;
}
