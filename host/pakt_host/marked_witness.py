"""The host's part in noticing a rollback of the witness's store."""

from typing import Any

from pakt_proto.marks import KeptMarks
from pakt_proto.rpc.services import Witness


class MarkedWitness:
    """Stands for the witness: each call shows the latest marks, and keeps those in the reply."""

    def __init__(self, witness: Witness, marks: KeptMarks) -> None:
        self._witness = witness
        self._marks = marks

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)

        def call(request: Any) -> Any:
            del request.marks[:]  # it may have been sent before
            request.marks.extend(self._marks.latest)
            response = getattr(self._witness, name)(request)
            self._marks.keep(response.marks)
            return response

        return call
