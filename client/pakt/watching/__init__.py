"""What an owner should hear of without having to look. `Watcher` polls, and `findings` has each rule."""

from pakt.watching.findings import Finding
from pakt.watching.watcher import Watcher

__all__ = ["Finding", "Watcher"]
