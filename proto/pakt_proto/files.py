"""Secrets in files: written durably for their owner alone, and read as people save them."""

import json
import os
import tempfile
from pathlib import Path

from pakt_proto.faults import invalid

MAX_SHORT_TEXT_BYTES = 64 * 1024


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


def read_short_text(path: Path) -> str:
    """A token, a signature or a passphrase, in UTF-8 or, as Windows PowerShell saves it, UTF-16."""
    with path.open("rb") as file:
        data = file.read(MAX_SHORT_TEXT_BYTES + 1)
    return short_text(data, str(path))


def short_text(data: bytes, name: str) -> str:
    if len(data) > MAX_SHORT_TEXT_BYTES:
        raise invalid(f"{name} is over the limit of {MAX_SHORT_TEXT_BYTES} bytes")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise invalid(f"{name} is not text in UTF-8 or UTF-16") from None
