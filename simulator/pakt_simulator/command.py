"""The `pakt` command on a sandbox's clock: python -m pakt_simulator.command CLOCK_FILE ARGUMENT..."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from pakt.cli import main
from pakt_simulator.clock import SharedClock


def _stop_with(parent: int) -> None:
    """A sandbox that is killed leaves nothing behind."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with, args=(os.getppid(),), daemon=True).start()
    main(SharedClock(Path(sys.argv.pop(1))))
