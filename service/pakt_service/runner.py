"""A service's life: start, say so on stdout, serve until signalled, and finish the calls under way."""

import json
import logging
import os
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import fields
from typing import Any, Protocol

from pakt_service.listening import Listening
from pakt_service.logs import JsonFormatter

_log = logging.getLogger("pakt")
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


class Running(Protocol):
    def summary(self) -> dict[str, str]:
        """The ready line."""


def run_service(
    name: str, values: dict[str, Any], start: Callable[[Listening], AbstractContextManager[Running]]
) -> int:
    """Takes the shared settings out of `values`, and leaves the service's own for `start`."""
    # Before any thread starts, so that all inherit the mask and the signal reaches sigwait. The enclave
    # inherits it too, as it should: Ctrl-C goes to the whole group, and calls under way still need it.
    # It exits when the host closes its input, or dies.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    for variable in list(os.environ):
        if variable.startswith("PAKT_") and variable.endswith("_TOKEN"):
            del os.environ[variable]  # no child needs it
    # gRPC's core writes plain text for each failed handshake, which any stranger can cause.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    level = values.pop("log_level", "info").upper()
    listening = Listening(
        **{each.name: values.pop(each.name) for each in fields(Listening) if each.name in values}
    )

    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(name))
    # Until it has started, only warnings, so that a failure to start is one line.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    with start(listening) as running:
        logging.getLogger().setLevel(level)
        summary = running.summary()
        _log.info("listening on %s", summary["address"])
        print(json.dumps(summary), flush=True)
        received = signal.sigwait(_STOP_SIGNALS)
        _log.info("%s: finishing the calls under way", signal.Signals(received).name)
    _log.info("stopped")
    return 0
