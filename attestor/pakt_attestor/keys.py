"""The attestor's key files, and which key signs a piece of evidence."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from coincurve import PrivateKey

from pakt_proto.certificates import evidence_signer
from pakt_proto.clock import Clock, readable_time, wall_clock_ms
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret
from pakt_proto.limits import NEVER, WINDOW_GRACE_MS
from pakt_proto.nesting import load_json
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Certificate
from pakt_proto.wire import decode

_log = logging.getLogger(__name__)
_KEY_FILE_VERSION = 1
NAMED_KEY_FILE, SIGNING_KEY_FILE = "attestor.key", "signing.key"


class Signer(NamedTuple):
    key: PrivateKey
    # The compressed key that Pakts name.
    named_key: bytes
    # Empty for the named key itself.
    certificate: bytes = b""
    not_before_ms: int = 0
    not_after_ms: int = NEVER

    def usable_ms(self, now_ms: int) -> int:
        """For how much longer, whichever way the enclave's clock differs from this one."""
        if now_ms < self.not_before_ms:
            return 0
        return max(self.not_after_ms - WINDOW_GRACE_MS - now_ms, 0)


def public_hex(key: PrivateKey) -> str:
    return "0x" + key.public_key.format().hex()


def certified(key: PrivateKey, certificate: bytes) -> Signer:
    named_key = decode(Certificate, decode(Signed, certificate).payload).named_key
    signing_key, valid_ms = evidence_signer(named_key, certificate)
    if signing_key.format() != key.public_key.format():
        raise invalid(f"the certificate is for another signing key, 0x{signing_key.format().hex()}")
    return Signer(key, named_key, certificate, valid_ms.start, valid_ms.stop)


class EvidenceKeys:
    """The named key, unless it is kept offline, and the signing key, which may be replaced at any time."""

    def __init__(
        self, named: PrivateKey | None, signing_file: Path | None = None, clock: Clock = wall_clock_ms
    ) -> None:
        self._file, self._clock = signing_file, clock
        self._named = named and Signer(named, named.public_key.format())
        self._stamp = self._file_stamp()
        self._reported_stamp = self._stamp
        self._signing = load_signer(signing_file) if signing_file and self._stamp else None
        first = self._named or self._signing
        assert first is not None
        self.named_key, self.named_is_offline = first.named_key, named is None
        if self._signing:
            self._require_ours(self._signing)

    def choose(self, *, takes_certificate: bool) -> tuple[Signer, int]:
        """Who signs now, and for how long a host may go on using that evidence."""
        signing, now_ms = self._reloaded(), self._clock()
        if signing and takes_certificate and (usable_ms := signing.usable_ms(now_ms)):
            return signing, usable_ms
        if self._named:
            return self._named, NEVER
        assert signing is not None
        if takes_certificate:
            ends = readable_time(signing.not_after_ms, "seconds")
            problem = (
                f"the attestor's certificate, which ends {ends}, is not in force: it needs a new signing key"
            )
        else:
            problem = (
                "this enclave takes only evidence signed by the attestor's named key, which is offline: "
                f"upgrade the enclave, or put {NAMED_KEY_FILE} back and restart the attestor"
            )
        raise Fault(Code.EVIDENCE_UNAVAILABLE, problem)

    def certificate_secs_left(self) -> dict[str, float]:
        signing = self._reloaded()
        if signing is None:
            return {}
        return {public_hex(signing.key): signing.usable_ms(self._clock()) / 1000}

    def _reloaded(self) -> Signer | None:
        """A file that is damaged or gone leaves the last key signing, since exits need evidence."""
        if self._file and (stamp := self._file_stamp()) != self._stamp:
            try:
                self._signing = self._require_ours(load_signer(self._file))
                self._stamp = stamp
            except (Fault, OSError) as error:
                if stamp != self._reported_stamp:
                    _log.error("the signing key was not replaced: %s", error)
                self._reported_stamp = stamp
                # One that cannot be read is tried again: mending its owner or mode leaves its stamp the same.
                if isinstance(error, Fault):
                    self._stamp = stamp
        return self._signing

    def _file_stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if self._file:
                status = self._file.stat()
                return status.st_ino, status.st_mtime_ns
        return None

    def _require_ours(self, signer: Signer) -> Signer:
        if signer.named_key != self.named_key:
            raise invalid(
                f"{self._file} is certified by 0x{signer.named_key.hex()}, "
                f"not by this attestor's key 0x{self.named_key.hex()}"
            )
        return signer


def load_key(path: Path, *, create: bool) -> PrivateKey:
    if create and not path.exists():
        with suppress(FileExistsError):  # another process was quicker
            save_key(path, PrivateKey())
    if not path.exists():
        raise invalid(f"{path} is missing: put back your copy of the key")
    key, certificate = _read(path)
    if certificate:
        raise invalid(f"{path} holds a certified signing key, which can do nothing but sign evidence")
    return key


def load_signer(path: Path) -> Signer:
    key, certificate = _read(path)
    try:
        return certified(key, certificate)
    except Fault as fault:
        raise invalid(f"{path} has no valid certificate: {fault.message}") from None


def save_key(path: Path, key: PrivateKey, certificate: bytes = b"", *, replace: bool = False) -> None:
    write_secret(path, json.dumps(_document(key, certificate)).encode() + b"\n", replace=replace)


def _read(path: Path) -> tuple[PrivateKey, bytes]:
    """The file also holds the public key, because nearly any damaged secret is another valid one."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        document = load_json(path.read_bytes())
        key = PrivateKey.from_int(int(document["private_key"], 16))
        certificate = bytes.fromhex(document.get("certificate", "").removeprefix("0x"))
        if document == _document(key, certificate):
            return key, certificate
    raise invalid(f"{path} is damaged, or not a version {_KEY_FILE_VERSION} key file: put back your copy")


def _document(key: PrivateKey, certificate: bytes) -> dict[str, int | str]:
    document: dict[str, int | str] = {
        "version": _KEY_FILE_VERSION,
        "private_key": "0x" + key.secret.hex(),
        "public_key": public_hex(key),
    }
    return document | {"certificate": "0x" + certificate.hex()} if certificate else document
