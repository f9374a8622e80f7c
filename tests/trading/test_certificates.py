"""Evidence under a certified signing key: what the enclave believes, and which key the attestor uses."""

import pytest
from coincurve import PrivateKey

from pakt import Fault
from pakt_attestor.evidence import EvidenceService
from pakt_attestor.keys import EvidenceKeys, load_key, save_key
from pakt_proto import domains
from pakt_proto.signing import sign_statement
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Certificate, Evidence, EvidenceNeed, EvidenceQuery, Sample
from pakt_simulator.inprocess import Agent, Stack
from tests.kit import call_pakt, minimal
from tests.trading.test_evidence_checks import assert_faults, buy

HOUR_MS = 3_600_000
SIGNING = PrivateKey()


def certificate(named, first_ms, end_ms, key=SIGNING, domain=domains.CERTIFICATE):
    keys = {"named_key": named.public_key.format(), "signing_key": key.public_key.format()}
    stated = Certificate(**keys, not_before_ms=first_ms, not_after_ms=end_ms)
    return sign_statement(named, domain, stated).SerializeToString()


def sign_all_with(stack, monkeypatch, key, certified):
    """A host that holds the key, and says that its evidence may be reused for ever."""
    honest = stack.attestor.GetEvidence

    def get_evidence(request):
        response = honest(request)
        for result in response.results:
            evidence = Evidence.FromString(Signed.FromString(result.signed).payload)
            evidence.certificate = certified
            result.signed = sign_statement(key, domains.EVIDENCE, evidence).SerializeToString()
            result.reuse_ms = 2**31
        return response

    monkeypatch.setattr(stack.attestor, "GetEvidence", get_evidence)


def test_evidence_that_was_believed_is_refused_once_its_certificate_expires(tmp_path, monkeypatch):
    stack = Stack(tmp_path, fact_lifetime_ms=None)
    agent, end_ms = Agent(stack, minimal()), stack.now_ms + 100
    sign_all_with(stack, monkeypatch, SIGNING, certificate(stack.attestor_key, end_ms - HOUR_MS, end_ms))
    assert buy(stack, agent).signature
    stack.now_ms = end_ms - 2
    assert buy(stack, agent).signature
    assert_faults(stack, agent, "certificate that has expired")


def test_a_certificate_for_later_or_for_too_long_is_refused(tmp_path, monkeypatch):
    stack = Stack(tmp_path)
    agent, now_ms = Agent(stack, minimal()), stack.now_ms
    longest_ms = 32 * 24 * HOUR_MS
    for first_ms, end_ms, says in [
        (now_ms + HOUR_MS, now_ms + 2 * HOUR_MS, "not yet in force"),
        (now_ms, now_ms + longest_ms + 1, "at most 32 days"),
    ]:
        sign_all_with(stack, monkeypatch, SIGNING, certificate(stack.attestor_key, first_ms, end_ms))
        assert_faults(stack, agent, says)
    sign_all_with(stack, monkeypatch, SIGNING, certificate(stack.attestor_key, now_ms, now_ms + longest_ms))
    assert buy(stack, agent).signature


def test_only_the_named_key_certifies_and_only_the_certified_key_signs(tmp_path, monkeypatch):
    stack = Stack(tmp_path)
    agent, dates, stranger = Agent(stack, minimal()), (stack.now_ms, stack.now_ms + HOUR_MS), PrivateKey()
    genuine = certificate(stack.attestor_key, *dates)
    for key, certified in [
        (stranger, genuine),
        (stranger, certificate(SIGNING, *dates, key=stranger)),
        (SIGNING, certificate(stack.attestor_key, *dates, domain=domains.EVIDENCE)),
        (SIGNING, b""),
    ]:
        sign_all_with(stack, monkeypatch, key, certified)
        assert_faults(stack, agent, "not signed by")


class TestTheAttestor:
    NAMED, NOW_MS = PrivateKey(), 1_800_000_000_000

    @pytest.fixture(autouse=True)
    def _directory(self, tmp_path):
        self.directory, self.now_ms = tmp_path, self.NOW_MS
        save_key(tmp_path / "attestor.key", self.NAMED)
        self.install(
            self.command("certify", self.new(), "--key", tmp_path / "attestor.key", "--hours", 1).stdout
        )

    def command(self, *arguments):
        return call_pakt("signing-key", *arguments, clock=lambda: self.now_ms)

    def new(self):
        return self.command("new", "--dir", self.directory).stdout.strip()

    def install(self, certified):
        return self.command("install", certified.strip(), "--dir", self.directory)

    def service(self, named):
        keys = EvidenceKeys(named, self.directory / "signing.key", lambda: self.now_ms)
        return EvidenceService(keys, state_source_id=1, sources=[], workers=0)

    def certificate_in(self, service, *, takes_certificate=True):
        query = EvidenceQuery(sample=Sample()).SerializeToString()
        need = EvidenceNeed(query=query, takes_certificate=takes_certificate)
        [result] = service.GetEvidence(GetEvidenceRequest(needs=[need])).results
        if result.HasField("fault"):
            raise Fault.from_message(result.fault)
        return Evidence.FromString(Signed.FromString(result.signed).payload).certificate

    def test_the_named_key_signs_for_a_released_enclave_and_once_the_certificate_ends(self):
        service = self.service(self.NAMED)
        assert self.certificate_in(service) and not self.certificate_in(service, takes_certificate=False)
        self.now_ms += HOUR_MS - 10_000
        assert not self.certificate_in(service)

    def test_with_the_named_key_offline_it_says_what_is_missing(self):
        service = self.service(None)
        with pytest.raises(Fault, match="named key, which is offline"):
            self.certificate_in(service, takes_certificate=False)
        self.now_ms += HOUR_MS
        with pytest.raises(Fault, match="needs a new signing key"):
            self.certificate_in(service)

    def test_a_damaged_or_foreign_file_leaves_the_last_key_signing(self):
        service, path = self.service(None), self.directory / "signing.key"
        before = self.certificate_in(service)
        path.write_text("{")
        assert self.certificate_in(service) == before
        save_key(path, SIGNING, certificate(PrivateKey(), self.now_ms, self.now_ms + HOUR_MS), replace=True)
        assert self.certificate_in(service) == before

    def test_a_key_that_could_not_be_read_at_first_is_taken_once_it_can(self, monkeypatch):
        """As when root installs it, and only then gives it to the attestor's user."""
        service = self.service(None)
        certified = self.command("certify", self.new(), "--key", self.directory / "attestor.key").stdout
        before = self.certificate_in(service)
        self.install(certified)

        def denied(_):
            raise PermissionError

        with monkeypatch.context() as patch:
            patch.setattr("pathlib.Path.read_bytes", denied)
            assert self.certificate_in(service) == before
        assert "0x" + self.certificate_in(service).hex() == certified.strip()

    def test_a_certificate_that_would_stop_exits_is_not_installed(self):
        before = (self.directory / "signing.key").read_bytes()
        self.new()
        waiting, now_ms = load_key(self.directory / "next-signing.key", create=False), self.now_ms
        for certified, says in [
            (certificate(self.NAMED, now_ms - HOUR_MS, now_ms + HOUR_MS), "another signing key"),
            (
                certificate(PrivateKey(), now_ms - HOUR_MS, now_ms + HOUR_MS, waiting),
                "this attestor's key is",
            ),
            (certificate(self.NAMED, now_ms - HOUR_MS, now_ms, waiting), "Check both clocks"),
            (certificate(self.NAMED, now_ms, now_ms + HOUR_MS, waiting), "Check both clocks"),
            (b"\xff", "nothing was installed"),
        ]:
            done = self.install(certified.hex())
            assert done.returncode == 2 and says in done.stderr
        assert (self.directory / "signing.key").read_bytes() == before
