// One verified enclave, and the checks of its answers.
import { type Hex, toHex } from "viem";
import { type Enclave, verifyAttestation } from "./attestation/enclave.js";
import { equal, newChallenge } from "./bytes.js";
import { Fault, verify } from "./faults.js";
import { PaktService } from "./generated/pakt/v1/pakt_service_pb.js";
import { type Outcome, type SignedReceipt, Status } from "./generated/pakt/v1/receipt_pb.js";
import { WitnessService } from "./generated/pakt/v1/witness_service_pb.js";
import type { Settings } from "./settings.js";
import { openReceipt } from "./statements.js";

export type Verdict = {
  status: "ACTIVATED" | "SIGNED_NOT_SUBMITTED" | "REFUSED_NOT_SIGNED" | "ALLOWED_NOT_SIGNED";
  reason: string;
  violations: { kind: string; limit: string; actual: string; message: string }[];
  /** Set when only reservations or a window stand in the way. */
  retryAfterMs: number;
};

/** Every field comes from a receipt that the enclave signed. */
export type Decision = Verdict & {
  receiptId: string;
  accountId: Hex;
  paktRoot: Hex;
  sequence: number;
  timeMs: number;
  /** The exact body to send to the venue. Empty unless signed. */
  submission: string;
  submissionType: string;
  digest: Hex;
  signature: Hex;
  receiptHash: Hex;
  previousHash: Hex;
  requestHash: Hex;
};

const CLOCK_TOLERANCE_MS = 5_000;
const SHOW_MARKS_TIMEOUT_MS = 5_000;

export function verdictOf({ status, reason, violations, retryAfterMs }: Outcome): Verdict {
  return {
    status: Status[status] as Verdict["status"],
    reason,
    violations: violations.map(({ kind, limit, actual, message }) => ({ kind, limit, actual, message })),
    retryAfterMs: Number(retryAfterMs),
  };
}

export class Link {
  enclave!: Enclave;
  #witnessOffsetMs = 0;

  private constructor(readonly settings: Settings) {}

  static async open(settings: Settings): Promise<Link> {
    const link = new Link(settings);
    // First, so that the attestation already has any new epoch.
    await link.#showMarks();
    await link.attest();
    // Whatever the pins leave open, a later attestation must be of the same deployment.
    settings.pins.deploymentId = link.enclave.deploymentId;
    return link;
  }

  async attest(): Promise<void> {
    const { api, pins, clock, collateral } = this.settings;
    const challenge = newChallenge();
    const response = await api.call(PaktService.method.getAttestation, { challenge });
    const answeredMs = performance.now();
    this.enclave = await verifyAttestation(response, challenge, pins, clock(), collateral);
    // At least this: the API can delay the witness's answer, but cannot make it later.
    this.#witnessOffsetMs = Number(this.enclave.witness.timeMs) - answeredMs;
  }

  /** Of the witness's signed time, which is asked for again before this clock is blamed. */
  async requireClockNotAhead(): Promise<void> {
    const leadMs = () => this.settings.clock() - performance.now() - this.#witnessOffsetMs;
    if (leadMs() > CLOCK_TOLERANCE_MS) await this.attest();
    if (leadMs() > CLOCK_TOLERANCE_MS) {
      const seconds = Math.round(leadMs() / 1000);
      throw new Fault("clock_skew", `this computer's clock is ${seconds} s ahead of the witness's: set it`, "wait");
    }
  }

  /** Takes the outcome from the signed receipt, and not from the copy beside it. */
  async openDecision(signed: SignedReceipt | undefined, accountId: Uint8Array): Promise<Decision> {
    const { receipt, receiptHash, id } = openReceipt(this.enclave.deploymentKey, signed);
    const { outcome } = receipt;
    verify(outcome && equal(receipt.accountId, accountId), "the receipt is another account's");
    await this.requirePinned(receipt.measurement);
    return {
      ...verdictOf(outcome),
      receiptId: id,
      accountId: toHex(accountId),
      paktRoot: toHex(receipt.paktRoot),
      sequence: Number(receipt.sequence),
      timeMs: Number(receipt.timeMs),
      submission: outcome.submission,
      submissionType: outcome.submissionType,
      digest: toHex(outcome.digest),
      signature: toHex(outcome.signature),
      receiptHash: toHex(receiptHash),
      previousHash: toHex(receipt.previous),
      requestHash: toHex(receipt.requestHash),
    };
  }

  async openAnswer(signed: SignedReceipt | undefined, accountId: Uint8Array, requestHash: Uint8Array) {
    const decision = await this.openDecision(signed, accountId);
    verify(decision.requestHash === toHex(requestHash), "the receipt answers another request");
    return decision;
  }

  /**
   * Of the code that made an answer: a host may attest one enclave, and put requests to another.
   * Retired code passes, since its old answers stay stored and the witness takes no new ones from it.
   */
  async requirePinned(measurement: Uint8Array): Promise<void> {
    if (this.settings.pins.measurements.some((pinned) => equal(pinned, measurement))) return;
    const isRetired = () => this.enclave.retiredMeasurements.includes(toHex(measurement));
    // It may have been retired since this connection was made.
    if (!isRetired()) await this.attest();
    verify(isRetired(), `the answer is from the measurement ${toHex(measurement)}, which is not pinned`);
  }

  /** A witness that cannot be reached now is shown them at the next connection. */
  async #showMarks(): Promise<void> {
    const { witnessApi, pins } = this.settings;
    const marks = await this.settings.marks.read();
    if (!marks.length) return;
    // The witness checks marks even before it finds that it does not know the deployment.
    const request = { deploymentId: pins.deploymentId ?? new Uint8Array(32), marks };
    await witnessApi
      .call(WitnessService.method.getStatus, request, { timeoutMs: SHOW_MARKS_TIMEOUT_MS })
      .catch(() => {});
  }
}
