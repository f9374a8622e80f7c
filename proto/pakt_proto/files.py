"""Durable files that only their owner can read."""

import os
import tempfile
from pathlib import Path


def write_secret(path: Path, data: bytes, *, replace: bool = False) -> None:
    """Writes all or nothing, with mode 0600. Raises FileExistsError unless told to replace."""
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as temporary:
            temporary.write(data)
            temporary.flush()
            os.fsync(temporary.fileno())
            if replace:
                os.link(temporary.name, temporary.name + ".new")
                os.replace(temporary.name + ".new", path)
            else:
                os.link(temporary.name, path)
    except OSError as error:
        # A full disk names no file, and the other errors name the temporary one.
        raise OSError(error.errno, error.strerror, str(path)) from None
    sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    directory = os.open(path, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
