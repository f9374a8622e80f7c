"""A host, an attestor or an API as a child process, which a test can kill and start again."""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pakt_proto.faults import Code, Fault
from pakt_proto.nesting import load_json
from pakt_proto.v1 import common_pb2
from pakt_simulator.clock import SharedClock

_SETTINGS = ("PAKT_CONFIG", "PAKT_HOST_", "PAKT_ATTESTOR_", "PAKT_API_")


def pakt_command(clock: SharedClock) -> list[str]:
    return [sys.executable, "-P", "-m", "pakt_simulator.command", str(clock.path)]


class Party:
    def __init__(
        self, clock: SharedClock, log: Path, *arguments: str | Path, environment: Mapping[str, str] = {}
    ) -> None:
        self._argv = [*pakt_command(clock), "--json", *map(str, arguments)]
        # A sandbox must never pick up the settings of a real service.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
        self._environment = inherited | dict(environment)
        self.log = log
        # The line that it printed when it was ready.
        self.ready: dict[str, Any] = {}
        self.start()

    @property
    def address(self) -> str:
        return str(self.ready["address"])

    def start(self) -> None:
        """After the first time, on the same port."""
        listen = ["--listen", self.address] if self.ready else []
        self.log.touch(0o600)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._argv + listen,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self._environment,
            )
        assert self.process.stdout
        with self.process.stdout as output:
            ready = load_json(output.readline() or "{}")
        if "address" not in ready:
            self.process.wait()
            error = ready.get(
                "error", {"code": Code.INTERNAL, "message": f"a party did not start; see {self.log}"}
            )
            raise Fault.from_message(common_pb2.Fault(code=error["code"], message=error["message"]))
        self.ready = ready

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(15)
        self.kill()
