"""A child process for slow work. In a thread it would hold the interpreter, and so delay exits and disables."""

import asyncio
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pakt_proto.faults import Code, Fault
from pakt_proto.wire import read_frame, write_frame


class Worker:
    """Runs one function at a time. It starts on first use, and again if it has died."""

    def __init__(self, niceness: int = 0) -> None:
        self._argv = [sys.executable, "-P", "-m", __name__, str(niceness)]
        self._process: subprocess.Popen[bytes] | None = None
        self._turns = ThreadPoolExecutor(1, "worker")

    async def run(self, function: Callable[..., bytes], *arguments: Any) -> bytes:
        job = pickle.dumps((function, arguments))
        match await asyncio.get_running_loop().run_in_executor(self._turns, self._exchange, job):
            case bytes(result):
                return result
            case (code, message, retry_after_ms):
                raise Fault(code, message, retry_after_ms)
            case failure:
                raise RuntimeError(failure)

    def close(self) -> None:
        self._turns.shutdown(cancel_futures=True)
        self._stop()

    def _exchange(self, job: bytes) -> Any:
        if self._process is None or self._process.poll() is not None:
            self._stop()
            self._process = subprocess.Popen(self._argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        try:
            write_frame(self._process.stdin, job)
            return pickle.loads(read_frame(self._process.stdout))
        except (EOFError, BrokenPipeError):
            self._stop()
            raise Fault(Code.UNAVAILABLE, "the API's worker stopped; send the request again") from None

    def _stop(self) -> None:
        if self._process:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
            self._process = None


def _serve() -> None:
    """Until the parent closes its input, or dies."""
    while True:
        function, arguments = pickle.loads(read_frame(sys.stdin.buffer))
        try:
            result = function(*arguments)
        except Fault as fault:
            result = (fault.code, fault.message, fault.retry_after_ms)
        except Exception:
            result = traceback.format_exc()
        write_frame(sys.stdout.buffer, pickle.dumps(result))


if __name__ == "__main__":
    os.nice(int(sys.argv[1]))
    with suppress(EOFError, BrokenPipeError):
        _serve()
