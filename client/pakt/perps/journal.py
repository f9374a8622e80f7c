"""What became of each write that has an idempotency key, kept on disk so that it outlives the process."""

import fcntl
import hashlib
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from pakt.perps.records import Report
from pakt.perps.venue import Order
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret

MAX_KEY_CHARACTERS = 128
KEEP_DAYS = 30


class Attempt(msgspec.Struct):
    """An action that must not happen twice, and that may have been signed."""

    # None for a move of margin, of which the venue shows no trace.
    order: Order | None
    expires_ms: int


class Record(msgspec.Struct):
    request: str
    version: Literal[1] = 1
    attempts: list[Attempt] = []
    # Once the write has taken effect.
    report: Report | None = None


class Entry:
    """One key's record. Each change is on disk before it returns."""

    def __init__(self, path: Path, request: str) -> None:
        self._path = path
        self.record = Record(request)
        if path.exists():
            stored = msgspec.json.decode(path.read_bytes(), type=Record)
            if stored.attempts or stored.report:
                self.record = stored
        if self.record.request != request:
            raise invalid(f"idempotency_key: it was used for another request: {self.record.request}")

    def note(self, attempt: Attempt) -> None:
        self.record.attempts.append(attempt)
        self._save()

    def forget(self, attempt: Attempt) -> None:
        """It did nothing. If that cannot be written, a repeat finds it out from the venue."""
        self.record.attempts.remove(attempt)
        with suppress(Fault):
            self._save()

    def finish(self, report: Report) -> None:
        self.record.report = report
        self._save()

    def _save(self) -> None:
        with _as_fault(self._path):
            write_secret(self._path, msgspec.json.encode(self.record), replace=True)


class Journal:
    """A file for each key, in a folder of one account's. Processes may share it."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._pruned_at = 0.0

    @contextmanager
    def entry(self, key: str, request: str) -> Iterator[Entry]:
        """Waits for any other call with that key to end."""
        if not isinstance(key, str) or not 0 < len(key.strip()) <= len(key) <= MAX_KEY_CHARACTERS:
            raise invalid(f"idempotency_key: must be text of 1 to {MAX_KEY_CHARACTERS} characters")
        path = self._directory / f"{hashlib.sha256(key.encode(errors='surrogatepass')).hexdigest()}.json"
        with ExitStack() as held:
            with _as_fault(path):
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._prune()
                # Opening it for writing also marks it as in use, for `_prune`.
                fcntl.flock(held.enter_context(path.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
                entry = Entry(path, request)
            yield entry

    def _prune(self) -> None:
        """At most once a day."""
        now, day_secs = time.time(), 86_400
        if now - self._pruned_at < day_secs:
            return
        self._pruned_at = now
        for path in self._directory.iterdir():
            with suppress(FileNotFoundError):
                if now - path.stat().st_mtime > KEEP_DAYS * day_secs:
                    path.unlink()


@contextmanager
def _as_fault(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, msgspec.DecodeError) as error:
        raise Fault(Code.UNAVAILABLE, f"cannot use the idempotency key's record, {path}: {error}") from None
