"""Marks: the witness's proofs to itself, kept by others, of what it has written."""

import hmac
import struct
from collections.abc import Callable, Sequence
from typing import Any

from coincurve import PrivateKey

from pakt_attestor.witness.store import Store
from pakt_attestor.witness.writes import Write
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.marks import MAX_MARKS, KeptMarks
from pakt_proto.v1.deployment_pb2 import Deployment, DeploymentConfig
from pakt_proto.v1.mark_pb2 import Mark


class Marker:
    def __init__(self, key: PrivateKey, store: Store, kept: KeptMarks) -> None:
        # Only a witness ever checks a mark, so a MAC serves, at a small part of a signature's cost.
        self._mac_key = hmac.digest(key.secret, b"pakt/mark/1", "sha256")
        self._public_key = key.public_key.format()
        self._store = store
        self._kept = kept
        self._is_own_store = False
        store.log.remember(self._proven_by(kept.latest))

    def serve(self, answer: Callable[[], Any], shown: Sequence[Mark]) -> Any:
        """Answers from a store that holds what the caller's marks prove, and adds the latest marks."""
        if len(shown) > MAX_MARKS:
            raise invalid(f"{len(shown)} marks are over the limit of {MAX_MARKS}")
        self._require_own_store()
        with self._store.expecting(self._proven_by(shown)):
            response = answer()
        response.marks.extend(self.latest())
        return response

    def latest(self) -> list[Mark]:
        """They cover every write of this process, and are in its own file before anyone else has them."""
        marks = [
            Mark(epoch=write.epoch, writer=write.writer, number=write.number, tag=self._tag(write))
            for write in self._store.log.latest[-MAX_MARKS:]
        ]
        self._kept.keep(marks)
        return marks

    def renew(self) -> None:
        """Raises unless a commit could be stored now. The new mark covers the other witnesses' writes too."""
        self._require_own_store()
        self._store.touch()
        self.latest()
        self._kept.make_durable()

    def _proven_by(self, marks: Sequence[Mark]) -> list[Write]:
        """A mark that this key did not make is ignored: it must not stop whoever was handed it."""
        claims = [(Write(mark.epoch, mark.writer, mark.number), mark.tag) for mark in marks]
        return [write for write, tag in claims if hmac.compare_digest(tag, self._tag(write))]

    def _tag(self, write: Write) -> bytes:
        message = struct.pack(">QQ", write.epoch, write.number) + write.writer
        return hmac.digest(self._mac_key, message, "sha256")[:16]

    def _require_own_store(self) -> None:
        """Under another key, no commit would open, no owner would believe a reply, and no mark would count."""
        if self._is_own_store:
            return
        named = [
            DeploymentConfig.FromString(Deployment.FromString(encoded).config).witness_key
            for encoded in self._store.deployments()
        ]
        if self._public_key in named:
            self._is_own_store = True
        elif named:
            raise Fault(
                Code.UNAVAILABLE,
                f"witness.key is 0x{self._public_key.hex()}, but the store's deployments name "
                f"0x{named[0].hex()}: put back your copy of that key",
            )
