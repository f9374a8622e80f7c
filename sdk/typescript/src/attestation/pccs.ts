// Fetches a quote's collateral. The service is not trusted: `verifyQuote` checks all that it returns.
// dcap-qvl has a client too, but it follows a URL found in the server's own answer.
import { bytesToHex } from "@noble/hashes/utils";
import type { Fetch } from "../api.js";
import { Fault, messageOf, parsing } from "../faults.js";
import { type Collateral, loadDcap, requireLayout } from "./quotes.js";

const API_PATH = "/sgx/certification/v4";
const TIMEOUT_MS = 20_000;
// Intel's own service has no rootcacrl.
const INTEL_SERVICE = "https://api.trustedservices.intel.com";
const INTEL_ROOT_CRL = "https://certificates.trustedservices.intel.com/IntelSGXRootCA.der";

export async function fetchCollateral(pccsUrl: string, quote: Uint8Array, send: Fetch = fetch): Promise<Collateral> {
  requireLayout(quote);
  const { Quote, intel } = await loadDcap();
  const { ca, fmspc } = parsing("the quote", () => {
    const parsed = Quote.parse(quote);
    return { ca: intel.getCa(parsed), fmspc: intel.getFmspc(parsed).toString("hex").toUpperCase() };
  });
  const origin = pccsUrl.replace(/\/$/, "").replace(API_PATH, "");
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const get = async (url: string) => {
    const response = await send(url, { signal, redirect: "error", credentials: "omit" });
    if (!response.ok) throw new Error(`${url} answered HTTP ${response.status}`);
    return response;
  };
  const resource = (name: string) => get(`${origin}${API_PATH}/${name}`);
  try {
    const [pckCrl, tcb, qe, rootCrl] = await Promise.all([
      resource(`pckcrl?ca=${ca}&encoding=der`),
      resource(`tcb?fmspc=${fmspc}&update=standard`),
      resource("qe/identity?update=standard"),
      origin === INTEL_SERVICE
        ? get(INTEL_ROOT_CRL).then(bodyAsHex)
        : resource("rootcacrl").then((each) => each.text()),
    ]);
    const tcbBody = await tcb.json();
    const qeBody = await qe.json();
    // Intel signs the inner objects as compact JSON, with their keys in the order sent.
    return {
      root_ca_crl: rootCrl.trim(),
      pck_crl: await bodyAsHex(pckCrl),
      pck_crl_issuer_chain: chainOf(pckCrl, "SGX-PCK-CRL-Issuer-Chain"),
      tcb_info: JSON.stringify(tcbBody.tcbInfo),
      tcb_info_signature: tcbBody.signature,
      tcb_info_issuer_chain: chainOf(tcb, "TCB-Info-Issuer-Chain", "SGX-TCB-Info-Issuer-Chain"),
      qe_identity: JSON.stringify(qeBody.enclaveIdentity),
      qe_identity_signature: qeBody.signature,
      qe_identity_issuer_chain: chainOf(qe, "SGX-Enclave-Identity-Issuer-Chain"),
    };
  } catch (error) {
    throw new Fault("unavailable", `no collateral from the PCCS at ${origin}: ${messageOf(error)}`, "wait");
  }
}

const bodyAsHex = async (response: Response) => bytesToHex(new Uint8Array(await response.arrayBuffer()));

function chainOf({ headers }: Response, ...names: string[]): string {
  const chain = names.map((name) => headers.get(name)).find(Boolean);
  if (!chain) throw new Error(`an answer has no ${names[0]} header`);
  return decodeURIComponent(chain);
}
