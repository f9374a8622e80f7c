"""A whole Pakt in the review's sentences."""

from pakt.drafting.wording import ethereum, guards, permissions, perpetuals  # noqa: F401  Importing them registers their lines.
from pakt.drafting.wording.reader import WHEN_ABSENT, Lines, Reader, review
from pakt_enclave.artifact.pakt import Pakt
from pakt_enclave.constraints.coverage import absent_kinds


def lines_of(pakt: Pakt, reader: Reader) -> list[Lines]:
    absent = [WHEN_ABSENT[kind](reader) for kind in absent_kinds(reader.policy) if kind in WHEN_ABSENT]
    return [review(rule, reader) for rule in pakt.constraints] + absent
