"""Which source files make up the enclave, and the hash that stands in for MRENCLAVE in simulation."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import pakt_enclave
import pakt_proto

_PACKAGE_FOLDERS = (Path(pakt_enclave.__path__[0]), Path(pakt_proto.__path__[0]))


def enclave_sources(folders: Iterable[Path] = _PACKAGE_FOLDERS) -> dict[str, Path]:
    """The enclave's modules by import path, such as `pakt_proto/__init__.py`, in a fixed order."""
    found = {}
    for folder in folders:
        for path in folder.rglob("*.py"):
            name = path.relative_to(folder.parent).as_posix()
            if not name.endswith("_grpc.py") and not name.startswith("pakt_proto/rpc/"):
                found[name] = path
    return dict(sorted(found.items()))


def read_source(path: Path) -> bytes:
    """A module's text, whichever line endings the checkout has."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def source_measurement(folders: Iterable[Path] = _PACKAGE_FOLDERS) -> bytes:
    """The same in every checkout, install and staged build of one version."""
    digest = hashlib.sha256(b"pakt/v1/source-measurement")
    for name, path in enclave_sources(folders).items():
        digest.update(name.encode() + b"\0" + hashlib.sha256(read_source(path)).digest())
    return digest.digest()
