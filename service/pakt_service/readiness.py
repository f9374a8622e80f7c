"""Whether a service can do its job now, and if not, why."""

import threading
import time
from collections.abc import Callable, Mapping

from pakt_proto.faults import Fault

# By what each one asks, such as "the witness". A check raises if that is not ready.
Checks = Mapping[str, Callable[[], object]]

_INTERVAL_SECS = 1.0
_PATIENCE_SECS = 2.0


class Readiness:
    """Each check has a thread, so one that hangs is reported and holds up no other."""

    def __init__(self, checks: Checks, stopping: threading.Event) -> None:
        self._probes = [_Probe(subject, check, stopping) for subject, check in checks.items()]

    def wait_for_first_results(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECS
        for probe in self._probes:
            probe.has_result.wait(max(0, deadline - time.monotonic()))

    def wait_for_end(self) -> None:
        """Once stopping, so that nothing is closed under a check. One that hangs is left behind."""
        deadline = time.monotonic() + _PATIENCE_SECS
        for probe in self._probes:
            probe.thread.join(max(0, deadline - time.monotonic()))

    def problems(self) -> list[str]:
        """Empty when it is ready."""
        return list(dict.fromkeys(problem for probe in self._probes if (problem := probe.problem())))


class _Probe:
    def __init__(self, subject: str, check: Callable[[], object], stopping: threading.Event) -> None:
        self._silent = f"no answer from {subject} within {_PATIENCE_SECS:.0f} s"
        self._problem = self._silent
        self._asked_at: float | None = None
        self.has_result = threading.Event()
        self.thread = threading.Thread(target=self._run, args=(check, stopping), name="probe", daemon=True)
        self.thread.start()

    def problem(self) -> str:
        asked_at = self._asked_at
        if asked_at is not None and time.monotonic() - asked_at > _PATIENCE_SECS:
            return self._silent
        return self._problem

    def _run(self, check: Callable[[], object], stopping: threading.Event) -> None:
        while not stopping.is_set():
            self._asked_at = time.monotonic()
            try:
                check()
                self._problem = ""
            except Exception as error:
                self._problem = error.message if isinstance(error, Fault) else type(error).__name__
            self._asked_at = None
            self.has_result.set()
            stopping.wait(_INTERVAL_SECS)
