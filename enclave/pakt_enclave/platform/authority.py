"""A throwaway stand-in for Intel: real version 3 quotes and collateral, under a random root."""

import hashlib
import json
import struct
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from cryptography.hazmat.primitives.serialization import Encoding

from pakt_enclave.platform import MEASUREMENT_SIZE, REPORT_DATA_SIZE, require_size
from pakt_enclave.platform.pki import VALID_FROM, VALID_UNTIL, Signer, pck_extension

ADVISORY = "SIMULATED-SA-00001"

_FORMAT_VERSION = 1
_INTEL_VENDOR_ID = bytes.fromhex("939a7233f79c4ca9940a0db3957f0607")
_FMSPC = b"PAKTSM"
_PCE_ID = bytes(2)
_SVN = 2  # of every TCB component, the PCE and the quoting enclave
_QE_PRODUCT_ID = 1
_QE_MRSIGNER = hashlib.sha256(b"pakt simulated quoting enclave").digest()
_MRSIGNER = hashlib.sha256(b"pakt simulated enclave signer").digest()
_INITIALISED_64_BIT, _DEBUG, _QE_FLAGS = 0x05, 0x02, 0x11
_PCK_CHAIN_TYPE = 5


@dataclass(frozen=True)
class Authority:
    root: Signer
    pck_ca: Signer
    tcb_signer: Signer

    @classmethod
    def generate(cls) -> Self:
        root = Signer.issue("Pakt Simulated Root CA", issuer=None, is_ca=True)
        return cls(
            root=root,
            pck_ca=Signer.issue("Pakt Simulated PCK Processor CA", issuer=root, is_ca=True),
            tcb_signer=Signer.issue("Pakt Simulated TCB Signing", issuer=root),
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        stored = json.loads(text)
        if stored["version"] != _FORMAT_VERSION:
            raise ValueError(f"unknown authority version {stored['version']}")
        return cls(*(Signer.from_pem(stored[role]) for role in ("root", "pck_ca", "tcb_signer")))

    def to_json(self) -> str:
        signers = {role: signer.to_pem() for role, signer in vars(self).items()}
        return json.dumps({"version": _FORMAT_VERSION, **signers}, indent=1)

    @property
    def root_der(self) -> bytes:
        return self.root.certificate.public_bytes(Encoding.DER)

    def quote(
        self, measurement: bytes, report_data: bytes, *, debug: bool = False, out_of_date: bool = False
    ) -> bytes:
        """`debug` and `out_of_date` mint quotes that a verifier should refuse."""
        require_size("a measurement", measurement, MEASUREMENT_SIZE)
        require_size("report data", report_data, REPORT_DATA_SIZE)
        svn = _SVN - 1 if out_of_date else _SVN
        extension = pck_extension(fmspc=_FMSPC, pce_id=_PCE_ID, svn=svn)
        pck = Signer.issue("Pakt Simulated PCK Certificate", issuer=self.pck_ca, extension=extension)
        attestation_key = Signer.issue("Pakt Simulated Attestation Key", issuer=None)

        header = struct.pack("<HHIHH16s20x", 3, 2, 0, _SVN, svn, _INTEL_VENDOR_ID)
        flags = _INITIALISED_64_BIT | (_DEBUG if debug else 0)
        signed = header + _report(svn, flags, measurement, _MRSIGNER, 0, report_data)

        authentication = bytes(range(32))
        key_hash = hashlib.sha256(attestation_key.public_point + authentication).digest()
        qe_report = _report(svn, _QE_FLAGS, bytes(32), _QE_MRSIGNER, _QE_PRODUCT_ID, key_hash)
        chain = (pck.certificate_pem + self._chain(self.pck_ca)).encode() + b"\0"
        proof = b"".join(
            (
                attestation_key.sign(signed),
                attestation_key.public_point,
                qe_report,
                pck.sign(qe_report),
                struct.pack("<H32sHI", len(authentication), authentication, _PCK_CHAIN_TYPE, len(chain)),
                chain,
            )
        )
        return signed + struct.pack("<I", len(proof)) + proof

    def collateral(self, *, valid_from: int = VALID_FROM, valid_until: int = VALID_UNTIL) -> str:
        """By default it outlasts any sandbox, however its clock is set."""
        issued = _timestamp(valid_from)
        common = {"issueDate": issued, "nextUpdate": _timestamp(valid_until), "tcbEvaluationDataNumber": 1}

        def level(svn: int, status: str, advisories: list[str]) -> dict[str, object]:
            tcb = {"sgxtcbcomponents": [{"svn": svn}] * 16, "pcesvn": svn}
            return {"tcb": tcb, "tcbDate": issued, "tcbStatus": status, "advisoryIDs": advisories}

        tcb_info = _compact(
            id="SGX",
            version=3,
            **common,
            fmspc=_FMSPC.hex().upper(),
            pceId=_PCE_ID.hex(),
            tcbType=0,
            tcbLevels=[level(_SVN, "UpToDate", []), level(_SVN - 1, "OutOfDate", [ADVISORY])],
        )
        qe_identity = _compact(
            id="QE",
            version=2,
            **common,
            miscselect="00000000",
            miscselectMask="FFFFFFFF",
            attributes=_QE_FLAGS.to_bytes(16, "little").hex(),
            attributesMask="FBFFFFFFFFFFFFFF0000000000000000",
            mrsigner=_QE_MRSIGNER.hex().upper(),
            isvprodid=_QE_PRODUCT_ID,
            tcbLevels=[{"tcb": {"isvsvn": _SVN}, "tcbDate": issued, "tcbStatus": "UpToDate"}],
        )
        return _compact(
            pck_crl_issuer_chain=self._chain(self.pck_ca),
            root_ca_crl=self.root.empty_crl(valid_from, valid_until).hex(),
            pck_crl=self.pck_ca.empty_crl(valid_from, valid_until).hex(),
            tcb_info_issuer_chain=self._chain(self.tcb_signer),
            tcb_info=tcb_info,
            tcb_info_signature=self.tcb_signer.sign(tcb_info.encode()).hex(),
            qe_identity_issuer_chain=self._chain(self.tcb_signer),
            qe_identity=qe_identity,
            qe_identity_signature=self.tcb_signer.sign(qe_identity.encode()).hex(),
        )

    def _chain(self, signer: Signer) -> str:
        return signer.certificate_pem + self.root.certificate_pem


def _report(cpu_svn: int, flags: int, mrenclave: bytes, mrsigner: bytes, product: int, data: bytes) -> bytes:
    """The 384-byte body of an SGX report."""
    layout = "<16s32xQ8x32s32x32s96xHH60x64s"
    return struct.pack(layout, bytes([cpu_svn]) * 16, flags, mrenclave, mrsigner, product, _SVN, data)


def _timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _compact(**fields: object) -> str:
    return json.dumps(fields, separators=(",", ":"))
