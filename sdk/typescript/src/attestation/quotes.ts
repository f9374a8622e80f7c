// dcap-qvl checks a quote's signatures, revocations, dates and TCB level. This adds what it leaves to its caller.
import { type Hex, toHex } from "viem";
import { Fault, messageOf, unverified, verify } from "../faults.js";

/** As `pakt attest quote` and dcap-qvl read it, with bytes as hex. */
export type Collateral = Record<
  | "pck_crl_issuer_chain"
  | "root_ca_crl"
  | "pck_crl"
  | "tcb_info_issuer_chain"
  | "tcb_info"
  | "tcb_info_signature"
  | "qe_identity_issuer_chain"
  | "qe_identity"
  | "qe_identity_signature",
  string
>;
export type VerifiedQuote = { mrenclave: Hex; reportData: Hex; tcbStatus: string; advisories: string[] };
export type QuotePolicy = { atMs: number; allowedTcb: string[]; simulatedRoot?: Uint8Array };

const CHAIN_OFFSET = 1052;
const PCK_CHAIN_TYPE = 5;

/** Loaded on first use: it is large, and a disable needs none of it. */
export const loadDcap = async () => (await import("@phala/dcap-qvl")).default;

/** A quote carries no date. It is fresh only if its report data binds a challenge that the caller chose. */
export async function verifyQuote(
  quote: Uint8Array,
  collateral: Collateral,
  policy: QuotePolicy,
): Promise<VerifiedQuote> {
  requireLayout(quote);
  const { QuoteVerifier } = await loadDcap();
  let verified;
  try {
    requireSignedByRoot(collateral.tcb_info_issuer_chain);
    requireSignedByRoot(collateral.qe_identity_issuer_chain);
    const root = policy.simulatedRoot as Parameters<typeof QuoteVerifier.newWithRootCa>[0] | undefined;
    const verifier = root ? QuoteVerifier.newWithRootCa(root) : QuoteVerifier.newProd();
    // Given a chain here, the library would use it and never look at the quote's.
    const withoutChain = { ...collateral, pck_certificate_chain: undefined };
    verified = verifier.verify(quote, withoutChain, Math.floor(policy.atMs / 1000));
  } catch (error) {
    throw error instanceof Fault ? error : unverified(`the quote does not verify: ${messageOf(error)}`);
  }
  const { status, advisory_ids: advisories } = verified;
  verify(
    policy.allowedTcb.includes(status),
    `the platform's TCB status is ${status}, which is not allowed (advisories: ${advisories.join(", ") || "none"})`,
  );
  const report = verified.report.asSgx();
  verify(report, "the quote is not from SGX");
  return { mrenclave: toHex(report.mrEnclave), reportData: toHex(report.reportData), tcbStatus: status, advisories };
}

export function requireLayout(quote: Uint8Array): void {
  verify(quote.length >= CHAIN_OFFSET, `the quote is truncated: it has only ${quote.length} bytes`);
  const view = new DataView(quote.buffer, quote.byteOffset);
  verify(view.getUint16(0, true) === 3 && view.getUint32(4, true) === 0, "the quote is not a version 3 SGX quote");
  verify(view.getUint16(CHAIN_OFFSET - 6, true) === PCK_CHAIN_TYPE, "the quote has no PCK certificate chain");
  verify(
    CHAIN_OFFSET + view.getUint32(CHAIN_OFFSET - 4, true) === quote.length,
    "the quote does not end where its certification data does",
  );
}

/** With a longer chain, a leaked platform key could grade its own processor. */
function requireSignedByRoot(chain: string): void {
  verify(chain.match(/BEGIN/g)?.length === 2, "the collateral's signer was not certified by the trusted root itself");
}
