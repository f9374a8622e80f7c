"""Which source files make up the enclave, and the hash that stands in for MRENCLAVE in simulation."""

import hashlib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

# All of pakt_enclave is measured, and of pakt_proto only these, which a test compares with its imports.
_PROTO_MODULES = """
    __init__ certificates commits domains ethereum faults governance hpke identity limits receipts rules
    sealing signing typed_data wire v1/__init__ v1/common_pb2 v1/consent_pb2 v1/context_pb2 v1/deployment_pb2
    v1/enclave_pb2 v1/ethereum_pb2 v1/events_pb2 v1/evidence_pb2 v1/hyperliquid_pb2 v1/lifecycle_pb2
    v1/mark_pb2 v1/proposal_pb2 v1/receipt_pb2 v1/state_pb2
"""
_MEASURED_PROTO = {f"pakt_proto/{name}.py" for name in _PROTO_MODULES.split()}


def enclave_sources(folders: Iterable[Traversable] | None = None) -> dict[str, bytes]:
    """Each module's text by import path, such as `pakt_proto/__init__.py`, in a fixed order.

    By default the packages are the imported ones, which a Gramine build keeps in an archive.
    """
    if folders is None:
        folders = (files("pakt_enclave"), files("pakt_proto"))
    return dict(sorted(module for folder in folders for module in _modules(folder, folder.name)))


def source_measurement(folders: Iterable[Traversable] | None = None) -> bytes:
    """The same in every checkout, install and staged build of one version."""
    digest = hashlib.sha256(b"pakt/v1/source-measurement")
    for name, text in enclave_sources(folders).items():
        digest.update(name.encode() + b"\0" + hashlib.sha256(text).digest())
    return digest.digest()


def _modules(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        name = f"{prefix}/{entry.name}"
        if name in _MEASURED_PROTO or (name.startswith("pakt_enclave/") and name.endswith(".py")):
            yield name, entry.read_bytes().replace(b"\r\n", b"\n")
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _modules(entry, name)
