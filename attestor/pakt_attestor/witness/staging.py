"""Large files that appear whole and durable, or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import sync_directory


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields an empty file of mode 0600 to fill, which then takes a name that must not exist yet."""
    if os.path.lexists(path):
        raise invalid(f"{path} already exists, and is never overwritten")
    if not path.parent.is_dir():
        raise invalid(f"{path.parent} is not a directory")
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as temporary:
            yield Path(temporary.name)
            os.fsync(temporary.fileno())
            os.link(temporary.name, path)
        sync_directory(path.parent)
    except OSError as error:
        raise Fault(Code.UNAVAILABLE, f"cannot write {path}: {error.strerror}") from None
