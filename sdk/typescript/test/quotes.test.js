// Quotes from real SGX machines. PAKT_SGX_DATA names a folder of them, with their collateral and expected.json.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fetchCollateral, verifyQuote } from "../dist/index.js";

const folder = process.env.PAKT_SGX_DATA;
const skip = !folder && "PAKT_SGX_DATA is not set";
const read = (name) => readFileSync(join(folder, name));
const cases = folder ? JSON.parse(read("expected.json")) : [];

function sample(expected = cases.find(({ status }) => status === "SWHardeningNeeded")) {
  const policy = { atMs: expected.now * 1000, allowedTcb: [expected.status] };
  return { expected, quote: read(expected.quote), collateral: JSON.parse(read(expected.collateral)), policy };
}

test("real quotes get the recorded verdicts", { skip }, async () => {
  for (const { expected, quote, collateral, policy } of cases.map((each) => sample(each))) {
    const verifying = verifyQuote(quote, collateral, policy);
    if (!expected.verifies) {
      await assert.rejects(verifying, { code: "verification_failed" }, expected.quote);
      continue;
    }
    assert.deepEqual(await verifying, {
      mrenclave: `0x${expected.mrenclave}`,
      reportData: `0x${expected.report_data}`,
      tcbStatus: expected.status,
      advisories: expected.advisory_ids,
    });
  }
});

test("a real quote fails if it is changed, late, or of a status that is not allowed", { skip }, async () => {
  const { expected, quote, collateral, policy } = sample();
  const changed = quote.map((byte, at) => (at === 112 ? byte ^ 1 : byte));
  await assert.rejects(verifyQuote(changed, collateral, policy), /signature/i);
  await assert.rejects(verifyQuote(Uint8Array.of(...quote, 0), collateral, policy), /does not end where/);
  await assert.rejects(
    verifyQuote(quote, collateral, { ...policy, atMs: (expected.valid_until + 1) * 1000 }),
    /expired/i,
  );
  await assert.rejects(verifyQuote(quote, collateral, { ...policy, allowedTcb: ["UpToDate"] }), /not allowed/);
  const longer = {
    ...collateral,
    tcb_info_issuer_chain: collateral.tcb_info_issuer_chain + collateral.pck_crl_issuer_chain,
  };
  await assert.rejects(verifyQuote(quote, longer, policy), /by the trusted root itself/);
});

test("collateral from a PCCS, or from Intel's service, verifies the quote", { skip }, async () => {
  const { expected, quote, collateral: c, policy } = sample();
  const reply = (body, header, chain) => new Response(body, { headers: { [header]: encodeURIComponent(chain) } });
  const signed = (key, body, signature) => `{"${key}":${body},"signature":"${signature}"}`;
  const common = {
    pckcrl: () => reply(Buffer.from(c.pck_crl, "hex"), "SGX-PCK-CRL-Issuer-Chain", c.pck_crl_issuer_chain),
    tcb: () =>
      reply(signed("tcbInfo", c.tcb_info, c.tcb_info_signature), "TCB-Info-Issuer-Chain", c.tcb_info_issuer_chain),
    identity: () =>
      reply(
        signed("enclaveIdentity", c.qe_identity, c.qe_identity_signature),
        "SGX-Enclave-Identity-Issuer-Chain",
        c.qe_identity_issuer_chain,
      ),
  };
  // In place of fetch, so nothing is sent anywhere.
  const serving = (routes) => async (url) =>
    routes[new URL(url).pathname.split("/").at(-1)]?.() ?? new Response("", { status: 404 });
  const services = {
    "https://pccs.example/sgx/certification/v4/": { rootcacrl: () => new Response(c.root_ca_crl) },
    "https://api.trustedservices.intel.com": {
      "IntelSGXRootCA.der": () => new Response(Buffer.from(c.root_ca_crl, "hex")),
    },
  };
  for (const [url, own] of Object.entries(services)) {
    const fetched = await fetchCollateral(url, quote, serving({ ...common, ...own }));
    assert.equal((await verifyQuote(quote, fetched, policy)).mrenclave, `0x${expected.mrenclave}`);
  }
  await assert.rejects(
    fetchCollateral("https://pccs.example", quote, serving(common)),
    /unavailable: .*rootcacrl.*404/,
  );
});
