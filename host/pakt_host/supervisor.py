"""The enclave as a child process, started again whenever it dies."""

import logging
import subprocess
import threading
import time
from contextlib import suppress
from typing import Protocol

from pakt_host.gramine import Launch
from pakt_proto.faults import Code, Fault
from pakt_proto.limits import MAX_FRAME_BYTES
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse
from pakt_proto.wire import read_frame, write_frame

_log = logging.getLogger(__name__)
# Long enough for SGX to add and measure a gigabyte of pages.
_REPLY_TIMEOUT_SECS = 120
_WATCH_INTERVAL_SECS = 0.25
_STALLED_SECS = 10


class EnclaveLink(Protocol):
    def call(self, request: EnclaveRequest) -> EnclaveResponse:
        """Raises the enclave's Fault, if it answers with one."""


def unwrap(frame: bytes) -> EnclaveResponse:
    response = EnclaveResponse.FromString(frame)
    if response.HasField("fault"):
        raise Fault.from_message(response.fault)
    return response


class EnclaveProcess:
    """One run of the enclave. Not safe for two threads at once."""

    def __init__(self, launch: Launch) -> None:
        self.process = subprocess.Popen(
            launch.argv, cwd=launch.cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def call(self, request: EnclaveRequest) -> EnclaveResponse:
        requests, responses = self.process.stdin, self.process.stdout
        assert requests and responses
        if responses.closed:
            raise Fault(Code.UNAVAILABLE, "the enclave has stopped")
        with suppress(BrokenPipeError):  # its last words may still be there to read
            write_frame(requests, request.SerializeToString())
        start: bytes = responses.peek(4)  # type: ignore[attr-defined]
        # Gramine sends the program's errors to stdout, where they read as an impossible length.
        if int.from_bytes(start[:4], "big") <= MAX_FRAME_BYTES:
            with suppress(EOFError):
                return unwrap(read_frame(responses))
        self.process.kill()
        self.process.wait()
        last_words = (
            start.decode(errors="replace").strip() if start[:1].isascii() and start[:1] > b"\x08" else ""
        )
        raise Fault(
            Code.UNAVAILABLE, f"the enclave stopped: {last_words or f'exit status {self.process.returncode}'}"
        )

    def close(self) -> None:
        """The enclave exits at the end of its input."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class Supervisor:
    """Keeps an enclave running with the deployment open, and lets one call through at a time."""

    def __init__(self, launch: Launch, sealed_seed: bytes) -> None:
        self._launch = launch
        self._open = EnclaveRequest(open_deployment=sealed_seed)
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._busy_since: float | None = None
        self.restarts = 0
        self._start()
        self._watcher = threading.Thread(target=self._watch, name="enclave-watcher", daemon=True)
        self._watcher.start()

    @property
    def running(self) -> bool:
        return self._enclave.process.poll() is None

    @property
    def ready(self) -> bool:
        """Running with the deployment open, and not stuck in a call."""
        now = time.monotonic()
        return self._is_open and self.running and now - (self._busy_since or now) < _STALLED_SECS

    def call(self, request: EnclaveRequest) -> EnclaveResponse:
        with self._lock:
            try:
                return self._timed(request)
            except Fault:
                if self.running:
                    raise
            # It keeps no state, and nothing counts until the witness stores it, so asking again is safe.
            self._restart()
            return self._timed(request)

    def close(self) -> None:
        self._stopping.set()
        self._watcher.join()
        with self._lock:
            self._enclave.close()

    def _timed(self, request: EnclaveRequest) -> EnclaveResponse:
        self._busy_since = time.monotonic()
        try:
            return self._enclave.call(request)
        finally:
            self._busy_since = None

    def _start(self) -> None:
        self._is_open = False
        self._enclave = EnclaveProcess(self._launch)
        try:
            self.opened = self._timed(self._open).opened
            self._is_open = True
        except Fault:
            self._enclave.process.kill()
            self._enclave.process.wait()
            raise

    def _restart(self) -> None:
        _log.warning("the enclave exited with status %s; starting it again", self._enclave.process.returncode)
        self._enclave.close()
        self.restarts += 1
        self._start()

    def _watch(self) -> None:
        while not self._stopping.wait(_WATCH_INTERVAL_SECS):
            busy_since = self._busy_since
            if busy_since and time.monotonic() - busy_since > _REPLY_TIMEOUT_SECS:
                self._enclave.process.kill()
            elif not self.running and self._lock.acquire(blocking=False):
                try:
                    if not self.running:
                        self._restart()
                except Fault as fault:
                    _log.error("the enclave did not start: %s", fault.message)
                finally:
                    self._lock.release()
