import dataclasses
import json
import ssl
import struct
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from pakt_enclave.platform.authority import ADVISORY, Authority
from pakt_enclave.platform.pki import Signer
from pakt_enclave.quotes import TCB_STATUSES, QuoteError, pck_chain, verify_quote

DATA = Path(__file__).resolve().parents[3] / "shared/data/sgx"
needs_real_quotes = pytest.mark.skipif(not DATA.is_dir(), reason=f"no real SGX quotes in {DATA}")
EXPECTED = json.loads((DATA / "expected.json").read_text()) if DATA.is_dir() else []
REFUSALS = {
    "Verification failed: Debug mode is enabled": "debug enclave",
    "Verification failed: Unsupported DCAP PCK cert format: 3": "no PCK certificate chain.*type 3",
    "Verification failed: Fmspc mismatch": "another processor family",
}
NOW = 1_800_000_000
MEASUREMENT, REPORT_DATA = bytes(range(32)), bytes(range(64))


@dataclasses.dataclass
class Sample:
    quote: bytes
    collateral: str
    at: int
    root_der: bytes | None = None

    def verify(self, **options):
        return verify_quote(self.quote, self.collateral, at=self.at, root_der=self.root_der, **options)

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def refusal(self, **options):
        with pytest.raises(QuoteError) as raised:
            self.verify(**options)
        assert "\n" not in str(raised.value)
        return str(raised.value)


def load(entry):
    return Sample(
        (DATA / entry["quote"]).read_bytes(), (DATA / entry["collateral"]).read_text(), entry["now"]
    )


def flip(data, offset, bit=0):
    return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]


@pytest.fixture
def real():
    if not EXPECTED:
        pytest.skip(f"no real SGX quotes in {DATA}")
    return load(next(entry for entry in EXPECTED if entry["quote"] == "automata.quote"))


@pytest.fixture(scope="module")
def authority():
    return Authority.generate()


@pytest.fixture
def simulated(authority):
    return Sample(authority.quote(MEASUREMENT, REPORT_DATA), authority.collateral(), NOW, authority.root_der)


@needs_real_quotes
@pytest.mark.parametrize("entry", EXPECTED, ids=[entry["quote"] for entry in EXPECTED])
def test_real_quotes_get_the_recorded_verdict(entry):
    sample = load(entry)
    if not entry["verifies"]:
        with pytest.raises(QuoteError, match=REFUSALS[entry["error"]]):
            sample.verify(allowed_tcb=TCB_STATUSES)
        return
    verified = sample.verify(allowed_tcb=[entry["status"]])
    for field in ("mrenclave", "mrsigner", "report_data"):
        assert getattr(verified, field).hex() == entry[field]
    assert (verified.isv_prod_id, verified.isv_svn) == (entry["isv_prod_id"], entry["isv_svn"])
    assert (verified.tcb_status, list(verified.advisories)) == (entry["status"], entry["advisory_ids"])
    assert verified.collateral_expires_at == entry["valid_until"]
    assert "has expired" in sample.but(at=entry["valid_until"]).refusal()
    assert "not valid yet" in sample.but(at=entry["valid_from"] - 1).refusal()
    if entry["status"] == "SWHardeningNeeded":
        assert sample.verify() == verified
    else:
        assert all(word in sample.refusal() for word in (entry["status"], *entry["advisory_ids"]))


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        (0, 8, "not a version 3 SGX quote"),
        (8, 12, "signature over the quote's header and report"),
        (12, 28, "does not name Intel's quoting enclave"),
        (28, 432, "signature over the quote's header and report"),
        (432, 436, "truncated|length fields disagree"),
        (436, 500, "signature over the quote's header and report"),
        (500, 564, "did not certify the quote's attestation key"),
        (564, 1012, "signature over the quoting enclave's report"),
        (1012, 1014, "length fields disagree"),
        (1014, 1046, "did not certify the quote's attestation key"),
        (1046, 1048, "no PCK certificate chain"),
        (1048, 1052, "trailing bytes|length fields disagree"),
    ],
)
def test_a_flipped_bit_in_any_byte_of_a_real_quote_is_named(real, start, end, cause):
    for offset in range(start, end):
        with pytest.raises(QuoteError, match=cause):
            real.but(quote=flip(real.quote, offset, offset % 8)).verify()


@pytest.mark.filterwarnings("ignore::UserWarning")  # cryptography's, about the damaged certificates
def test_a_flipped_bit_in_the_certificates_of_a_real_quote_is_refused(real):
    certificates = [certificate.public_bytes(Encoding.DER) for certificate in pck_chain(real.quote)]
    for index, der in enumerate(certificates):
        for offset in range(len(der)):
            damaged = [*certificates[:index], flip(der, offset, offset % 8), *certificates[index + 1 :]]
            chain = "".join(map(ssl.DER_cert_to_PEM_cert, damaged)).encode() + b"\0"
            assert len(chain) == len(real.quote) - 1052
            message = real.but(quote=real.quote[:1052] + chain).refusal()
            assert "certificate chain" in message or "Intel's root" in message


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ("tcb_info_signature", "TCB info is invalid"),
        ("qe_identity_signature", "QE identity is invalid"),
        ("pck_crl", "revocation list in the collateral is invalid"),
        ("root_ca_crl", "revocation list in the collateral is invalid"),
    ],
)
def test_a_flipped_bit_in_real_collateral_is_named(real, field, cause):
    fields = json.loads(real.collateral)
    fields[field] = flip(bytes.fromhex(fields[field]), -2).hex()
    assert cause in real.but(collateral=json.dumps(fields)).refusal()


def test_an_improved_tcb_status_breaks_the_collateral(real):
    forged = real.collateral.replace('"SWHardeningNeeded', '"UpToDate')
    assert "TCB info is invalid" in real.but(collateral=forged).refusal()


def test_pins_are_enforced(real):
    verified = real.verify()
    assert real.verify(mrenclave=verified.mrenclave, report_data=verified.report_data) == verified
    for wrong in (MEASUREMENT, b""):
        assert "wrong measurement" in real.refusal(mrenclave=wrong)
    for wrong in (REPORT_DATA, verified.report_data[:32], b""):
        assert "wrong report data" in real.refusal(report_data=wrong)


def test_trailing_bytes_are_refused_even_when_the_length_covers_them(real):
    assert "trailing bytes" in real.but(quote=real.quote + b"\0").refusal()
    covered = real.quote[:432] + struct.pack("<I", len(real.quote) - 435) + real.quote[436:] + b"\0"
    assert "trailing bytes" in real.but(quote=covered).refusal()


def test_only_the_pinned_root_counts(real, simulated):
    assert "Intel's root" in simulated.but(root_der=None).refusal()
    assert "pinned root" in simulated.but(root_der=Authority.generate().root_der).refusal()
    assert "pinned root" in real.but(root_der=simulated.root_der).refusal()
    assert "not certified by the trusted root" in real.but(collateral=simulated.collateral).refusal()
    assert real.but(root_der=(DATA / "intel_sgx_root_ca.der").read_bytes()).verify() == real.verify()


def test_a_simulated_quote_verifies(simulated):
    verified = simulated.verify(mrenclave=MEASUREMENT, report_data=REPORT_DATA)
    assert (verified.tcb_status, verified.advisories) == ("UpToDate", ())
    assert simulated.but(collateral="\ufeff" + simulated.collateral + "\r\n").verify() == verified


def test_debug_and_out_of_date_quotes_are_refused(authority, simulated):
    debug = simulated.but(quote=authority.quote(MEASUREMENT, REPORT_DATA, debug=True))
    assert "debug enclave" in debug.refusal(allowed_tcb=TCB_STATUSES)
    old = simulated.but(quote=authority.quote(MEASUREMENT, REPORT_DATA, out_of_date=True))
    assert f"OutOfDate, which is not allowed (advisories: {ADVISORY})" in old.refusal()
    assert old.verify(allowed_tcb=["OutOfDate"]).advisories == (ADVISORY,)


def with_fields(sample, **fields):
    return sample.but(collateral=json.dumps(json.loads(sample.collateral) | fields))


def test_a_revocation_list_from_the_future_is_refused(authority, simulated):
    future = with_fields(simulated, pck_crl=authority.pck_ca.empty_crl(NOW + 1, NOW + 9).hex())
    assert "not valid yet: its PCK CRL" in future.refusal()


def test_a_revoked_platform_is_refused(authority, simulated):
    pck, ca = pck_chain(simulated.quote)[0], authority.pck_ca
    start, end = pck.not_valid_before_utc, pck.not_valid_after_utc
    entry = x509.RevokedCertificateBuilder(pck.serial_number, start).build()
    builder = x509.CertificateRevocationListBuilder(ca.certificate.subject, start, end)
    crl = (
        builder.add_revoked_certificate(entry).add_extension(x509.CRLNumber(2), False).sign(ca.key, SHA256())
    )
    assert "is revoked" in with_fields(simulated, pck_crl=crl.public_bytes(Encoding.DER).hex()).refusal()


def test_collateral_for_another_pce_id_is_refused(authority, simulated):
    info = json.loads(simulated.collateral)["tcb_info"].replace('"pceId":"0000"', '"pceId":"0100"')
    signature = authority.tcb_signer.sign(info.encode()).hex()
    assert "another PCE ID" in with_fields(simulated, tcb_info=info, tcb_info_signature=signature).refusal()


def test_a_platform_key_cannot_sign_tcb_info(authority, simulated):
    platform = Signer.issue("a platform", issuer=authority.pck_ca)
    fields = json.loads(simulated.collateral)
    forged = with_fields(
        simulated,
        tcb_info_issuer_chain=platform.certificate_pem + fields["pck_crl_issuer_chain"],
        tcb_info_signature=platform.sign(fields["tcb_info"].encode()).hex(),
    )
    assert "not certified by the trusted root itself" in forged.refusal()


def test_a_chain_in_the_collateral_does_not_replace_the_quotes(authority, simulated):
    other = authority.quote(MEASUREMENT, REPORT_DATA)[1052:-1].decode()
    assert with_fields(simulated, pck_certificate_chain=other).verify() == simulated.verify()


@pytest.mark.parametrize("text", ["", "[]", "null", "{}", '{"tcb_info": 1}', "[" * 100_000], ids=range(6))
def test_malformed_collateral_is_named(simulated, text):
    assert "collateral is malformed" in simulated.but(collateral=text).refusal()


@pytest.mark.parametrize("inside", ["tcb_info", "qe_identity"])
def test_nesting_is_limited_inside_the_collateral_too(simulated, inside):
    escaped = json.dumps(json.loads(simulated.collateral) | {inside: "@" * 100_000}).replace("@", "\\u005b")
    assert "more than 4000 lists and objects" in simulated.but(collateral=escaped).refusal()


def test_short_quotes_and_impossible_times_are_named(simulated):
    for size in (0, 436, 1052, len(simulated.quote) - 1):
        assert "truncated" in simulated.but(quote=simulated.quote[:size]).refusal()
    for at in (-1, NOW * 1000):
        assert "Unix seconds" in simulated.but(at=at).refusal()
