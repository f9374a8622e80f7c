import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote as escape

import pytest
from coincurve import PrivateKey

from pakt import owner
from pakt.connection import connect
from pakt.profile import Governance
from pakt_proto import identity, typed_data
from pakt_proto.clock import iso_time
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import address_of, sign_digest
from pakt_proto.v1.deployment_pb2 import DeploymentConfig, UpgradeApproval
from pakt_proto.v1.pakt_service_pb2 import GetAttestationRequest
from pakt_proto.v1.witness_service_pb2 import AnnounceUpgradeRequest
from tests.attestation.receipts_kit import MEASUREMENT, Rig
from tests.attestation.test_pccs import private_pccs  # noqa: F401
from tests.kit import SHARED, call_pakt, needs_shared

SGX = SHARED / "data" / "sgx"
EXPECTED = json.loads((SGX / "expected.json").read_bytes()) if SGX.is_dir() else []
CAUSES = {"Debug mode": "debug enclave", "cert format: 3": "of type 3", "Fmspc": "another processor family"}
GOVERNOR = PrivateKey()
GOVERNANCE = Governance(keys=[address_of(GOVERNOR.public_key)], threshold=1, delay_secs=3600)
PRODUCTION = {"environment": "sgx", "simulated_root": None, "owner_key": None, "deployment_id": None}


def verify_file(entry, *more):
    """A later option replaces an earlier one."""
    files = ("--quote", SGX / entry["quote"], "--collateral", SGX / entry["collateral"])
    return call_pakt(
        "attest", "verify", *files, "--mrenclave", entry["mrenclave"], "--at", entry["now"], *more
    )


@pytest.fixture
def good():
    return next(entry for entry in EXPECTED if entry.get("status") == "SWHardeningNeeded")


@needs_shared
@pytest.mark.parametrize("entry", EXPECTED, ids=lambda entry: entry["quote"])
def test_each_real_quote_gets_its_verdict(entry):
    done = verify_file(entry, "--json")
    if not entry["verifies"]:
        [cause] = [ours for theirs, ours in CAUSES.items() if theirs in entry["error"]]
        assert done.returncode == 1 and cause in done.json["error"]["message"]
        return
    if entry["status"] != "SWHardeningNeeded":
        assert done.returncode == 1
        assert all(
            word in done.json["error"]["message"] for word in (entry["status"], *entry["advisory_ids"])
        )
        done = verify_file(entry, "--allow-tcb", entry["status"], "--json")
    assert done.returncode == 0
    for field in ("status", "advisory_ids", "mrenclave", "mrsigner", "report_data"):
        assert done.json[field] == entry[field]


@needs_shared
def test_allow_tcb_adds_to_the_defaults_and_advisories_are_printed(good, tmp_path):
    resaved = tmp_path / "collateral.json"
    resaved.write_bytes((SGX / good["collateral"]).read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    options = ("--allow-tcb", "OutOfDate", "--report-data", good["report_data"], "--collateral", resaved)
    done = verify_file(good, *options)
    assert done.returncode == 0 and "SWHardeningNeeded" in done.stdout and "INTEL-SA-00615" in done.stdout


@needs_shared
def test_each_fault_of_a_quote_has_its_own_message(good, tmp_path):
    quote = (SGX / good["quote"]).read_bytes()
    (tmp_path / "long").write_bytes(quote + b"\0")
    (tmp_path / "flipped").write_bytes(quote[:400] + bytes([quote[400] ^ 1]) + quote[401:])
    for option, value, status, cause in [
        ("--mrenclave", "00" * 32, 1, "wrong measurement"),
        ("--report-data", "01" * 64, 1, "replayed"),
        ("--at", good["valid_until"] + 1, 1, "collateral has expired"),
        ("--quote", tmp_path / "long", 1, "trailing bytes"),
        ("--quote", tmp_path / "flipped", 1, "signature over the quote's header and report"),
        ("--quote", tmp_path / "absent", 2, "No such file"),
        ("--collateral", tmp_path / "long", 2, "not valid JSON"),
        ("--mrenclave", "abcd", 2, "must be 32 bytes"),
        ("--at", good["now"] * 1000, 2, "Unix seconds"),
        ("--allow-tcb", "Revoked", 2, "invalid choice"),
    ]:
        done = verify_file(good, option, value)
        assert (done.returncode, done.stdout) == (status, "") and cause in done.stderr, cause


def test_incomplete_arguments_are_bad_input():
    done = call_pakt("attest", "verify", "--mrenclave", "00" * 32)
    assert done.returncode == 2 and "needs --quote and --collateral" in done.stderr


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), GOVERNANCE) as rig:
        rig.trader = rig.add_trader()
        yield rig


@pytest.fixture
def rig(running):
    yield running
    running.lies.clear()


def verify_host(rig, profile, *more):
    return call_pakt("--profile", rig.save(profile), "attest", "verify", *more)


def assert_refused(rig, cause, **changes):
    """By the command, and by the SDK."""
    profile = rig.trader.profile.changed(**changes)
    done = verify_host(rig, profile)
    assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr
    with pytest.raises(Fault, match=cause) as caught:
        connect(profile)
    assert caught.value.code == Code.VERIFICATION_FAILED


def falsify(rig, change):
    def answer(request):
        response = rig.service.GetAttestation(request)
        change(response.attestation, request.challenge)
        return response

    rig.lies["GetAttestation"] = answer


def test_a_live_host_is_described_with_its_announced_upgrade(rig):
    target = bytes([7] * 32)
    signature = sign_digest(GOVERNOR, typed_data.upgrade(rig.keys.id, MEASUREMENT, target).digest())
    approval = UpgradeApproval(
        deployment_id=rig.keys.id, from_measurement=MEASUREMENT, to_measurement=target, signatures=[signature]
    )
    rig.witness.AnnounceUpgrade(AnnounceUpgradeRequest(approval=approval))
    usable_ms, profile = rig.now_ms + 3_600_000, rig.trader.profile

    report = verify_host(rig, profile, "--json").json
    assert (report["mrenclave"], report["deployment_id"]) == (MEASUREMENT.hex(), rig.keys.id.hex())
    assert (report["status"], report["epoch"]) == ("UpToDate", rig.store.epoch())
    assert report["key_address"] == "0x" + profile.key_address.hex()
    assert report["upgrades"] == [
        {
            "from_measurement": MEASUREMENT.hex(),
            "to_measurement": target.hex(),
            "announced_ms": rig.now_ms,
            "usable_ms": usable_ms,
        }
    ]
    text = verify_host(rig, profile.changed(deployment_id=None)).stdout
    for words in (
        "SIMULATED",
        "not pinned",
        "1 of 1 keys, after 3600 s",
        f"usable from {iso_time(usable_ms)[:19].replace('T', ' ')} UTC",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mrenclave": [bytes(32)]}, "wrong measurement"),
        ({"witness_key": PrivateKey().public_key.format()}, "witness key"),
        ({"governance": None}, "governance keys"),
        ({"governance": GOVERNANCE.model_copy(update={"keys": [bytes(20)]})}, "governance keys"),
        ({"deployment_id": bytes(32)}, "not the pinned one"),
        (PRODUCTION, "the enclave is simulated, and the profile accepts only sgx"),
    ],
)
def test_a_host_that_is_not_as_pinned_is_refused(rig, changes, cause):
    assert_refused(rig, cause, **changes)


def test_a_replayed_challenge_is_refused(rig):
    old = rig.service.GetAttestation(GetAttestationRequest(challenge=bytes(32)))
    rig.lies["GetAttestation"] = lambda _: old
    assert_refused(rig, "the quote is replayed")


def test_trailing_bytes_are_refused(rig):
    falsify(rig, lambda attestation, _: setattr(attestation, "quote", attestation.quote + b"\0"))
    assert_refused(rig, "trailing bytes")


def test_expired_collateral_is_refused(rig):
    expiry_ms = rig.connection.enclave.quote.collateral_expires_at * 1000
    with pytest.raises(Fault, match="collateral has expired"):
        connect(rig.profile, lambda: expiry_ms)


@pytest.fixture
def pccs(rig):
    """Serves the simulated authority's collateral."""
    collateral = json.loads(rig.platform.collateral())

    def document(key, field):
        return f'{{"{key}":{collateral[field]},"signature":"{collateral[field + "_signature"]}"}}'.encode()

    answers = {
        "pckcrl": (bytes.fromhex(collateral["pck_crl"]), "SGX-PCK-CRL-Issuer-Chain", "pck_crl"),
        "tcb": (document("tcbInfo", "tcb_info"), "TCB-Info-Issuer-Chain", "tcb_info"),
        "identity": (
            document("enclaveIdentity", "qe_identity"),
            "SGX-Enclave-Identity-Issuer-Chain",
            "qe_identity",
        ),
        "rootcacrl": (collateral["root_ca_crl"].encode(), "Unused", "pck_crl"),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked += 1
            body, header, field = answers[self.path.partition("?")[0].rpartition("/")[2]]
            self.send_response(200)
            self.send_header(header, escape(collateral[f"{field}_issuer_chain"]))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def claim_to_be_sgx(rig):
    def claim_sgx(attestation, challenge):
        config = DeploymentConfig.FromString(attestation.deployment.config)
        config.environment = "sgx"
        attestation.deployment.config = config.SerializeToString()
        claimed = identity.deployment_id(attestation.deployment)
        attestation.quote = rig.platform.quote(identity.attestation_report_data(claimed, challenge))

    falsify(rig, claim_sgx)


def test_a_pccs_with_a_private_certificate_is_read_by_profile_and_by_option(rig, private_pccs):  # noqa: F811
    """The quote is simulated, so a verification that got its collateral ends at Intel's root."""
    claim_to_be_sgx(rig)
    got_collateral, certificate = "does not chain to Intel's root", private_pccs.certificate
    profile = rig.profile.changed(**PRODUCTION, pccs_url=private_pccs.url)
    assert "certificate is not trusted" in verify_host(rig, profile).stderr
    assert got_collateral in verify_host(rig, profile, "--pccs-ca", certificate).stderr
    rig.save(profile).with_name("beside.pem").write_bytes(certificate.read_bytes())
    assert got_collateral in verify_host(rig, profile.changed(pccs_ca="beside.pem")).stderr


def test_a_simulated_quote_fails_even_when_the_host_calls_it_sgx(rig, pccs):
    claim_to_be_sgx(rig)
    assert_refused(rig, "set pccs_url", **PRODUCTION)
    assert_refused(rig, "does not chain to Intel's root", **PRODUCTION, pccs_url=pccs.url)
    done = verify_host(rig, rig.profile.changed(**PRODUCTION), "--pccs-url", pccs.url)
    assert done.returncode == 1 and "does not chain to Intel's root" in done.stderr and pccs.asked


def test_a_key_statement_for_another_account_is_refused(rig):
    def another(request):
        request.account.label = "the host's choice"
        return rig.service.CreateAccount(request)

    rig.lies["CreateAccount"] = another
    done = verify_host(rig, rig.trader.profile)
    assert done.returncode == 1 and "key statement is for another account" in done.stderr
    with pytest.raises(Fault, match="key statement is for another account"):
        owner.create_account(rig.trader.account)


def test_a_wrong_key_address_in_the_profile_is_refused(rig):
    done = verify_host(rig, rig.trader.profile.changed(key_address=bytes([1] * 20)))
    assert done.returncode == 1 and "not the profile's key_address" in done.stderr
