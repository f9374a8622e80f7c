"""The commands that messages tell people to run, written so that they run as printed."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The file that this process's `pakt` command was given. A program that imports the SDK has none.
_profile_path: Path | None = None


@contextmanager
def naming_profile(path: Path | None) -> Iterator[None]:
    global _profile_path
    before = _profile_path
    _profile_path = path
    try:
        yield
    finally:
        _profile_path = before


def command(*words: str | Path, profile: Path | None = None) -> str:
    """In backticks, and quoted for a shell."""
    profile = profile or _profile_path
    options = ["--profile", profile] if profile else []
    return f"`{shlex.join(map(str, ['pakt', *options, *words]))}`"


def again(*more: str) -> str:
    """The command line of this process, with more words at its end."""
    return f"`{shlex.join(['pakt', *sys.argv[1:], *more])}`"


def onboard_command() -> str:
    return command("onboard", "--out", "me.json")
