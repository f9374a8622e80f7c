// Is this the enclave that I pinned, holding the deployment that it claims, right now?
import { create, equals } from "@bufbuild/protobuf";
import { sha512 } from "@noble/hashes/sha2";
import { type Hex, toHex } from "viem";
import { concat, equal } from "../bytes.js";
import { parsing, verify } from "../faults.js";
import {
  DeploymentConfigSchema,
  GovernanceSchema,
  type WitnessStatus,
  WitnessStatusSchema,
} from "../generated/pakt/v1/deployment_pb.js";
import type { GetAttestationResponse } from "../generated/pakt/v1/pakt_service_pb.js";
import type { ParsedPins } from "../pins.js";
import { decode, domain, hash, openStatement } from "../statements.js";
import { type Collateral, type VerifiedQuote, verifyQuote } from "./quotes.js";

export type Enclave = {
  deploymentId: Uint8Array;
  deploymentKey: Uint8Array;
  environment: string;
  quote: VerifiedQuote;
  witness: WitnessStatus;
  retiredMeasurements: Hex[];
  /** False for release 0.1.0's enclave. It is the API's word, and a lie only stops an activation. */
  takesTokens: boolean;
};
export type CollateralSource = (quote: Uint8Array) => Promise<Collateral>;

export async function verifyAttestation(
  { attestation, witnessStatus }: GetAttestationResponse,
  challenge: Uint8Array,
  pins: ParsedPins,
  atMs: number,
  collateralFor: CollateralSource,
): Promise<Enclave> {
  // 1. The deployment is configured as pinned.
  verify(attestation?.deployment?.publicKey.length === 33, "the attestation has no deployment");
  const { publicKey: deploymentKey, config } = attestation.deployment;
  const deploymentId = hash("deployment", deploymentKey, config);
  const { environment, witnessKey, governance = create(GovernanceSchema) } = decode(DeploymentConfigSchema, config);
  verify(environment === pins.environment, `the enclave is not ${pins.environment}, as the pins require`);
  verify(
    equal(deploymentId, pins.deploymentId ?? deploymentId),
    `the deployment is ${toHex(deploymentId)}, not the pinned one`,
  );
  verify(
    equal(witnessKey, pins.witnessKey),
    `the deployment's witness key is ${toHex(witnessKey)}, not the pinned one`,
  );
  verify(
    equals(GovernanceSchema, governance, create(GovernanceSchema, pins.governance)),
    "the deployment's governance keys, threshold or delay are not the pinned ones",
  );

  // 2. The quote is genuine, of pinned code, and binds that deployment and our challenge.
  const collateral = pins.simulatedRoot
    ? parsing("the collateral", () => JSON.parse(attestation.collateral))
    : await collateralFor(attestation.quote);
  const { allowedTcb, simulatedRoot } = pins;
  const quote = await verifyQuote(attestation.quote, collateral, { atMs, allowedTcb, simulatedRoot });
  verify(
    quote.reportData === toHex(sha512(concat(domain("attestation"), deploymentId, challenge))),
    "wrong report data: the quote is replayed, or binds another challenge or deployment",
  );
  verify(
    pins.measurements.some((each) => toHex(each) === quote.mrenclave),
    `wrong measurement: the enclave's MRENCLAVE is ${quote.mrenclave}, which is not pinned`,
  );

  // 3. The witness, answering the same challenge, has not retired that code.
  const witness = openStatement(WitnessStatusSchema, pins.witnessKey, "witness-status", witnessStatus);
  verify(
    equal(witness.deploymentId, deploymentId) && equal(witness.challenge, challenge),
    "the witness's status is replayed, or for another deployment",
  );
  const retiredMeasurements = witness.retiredMeasurements.map((each) => toHex(each));
  verify(
    !retiredMeasurements.includes(quote.mrenclave),
    `the measurement ${quote.mrenclave} has been retired by an upgrade`,
  );
  const takesTokens = attestation.rulesVersion > 1;
  return { deploymentId, deploymentKey, environment, quote, witness, retiredMeasurements, takesTokens };
}
