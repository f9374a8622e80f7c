"""Finds what would make a production manifest insecure. Gramine's own checker lets all of it through.

Settings are allowed by name, so one that a later Gramine adds is refused until someone has reviewed it.
"""

from collections.abc import Callable, Iterator
from typing import Any

_REQUIRED: dict[str, object] = {
    "loader.log_level": "error",
    "fs.root.type": "tmpfs",
    "sys.disallow_subprocesses": True,
    "sgx.debug": False,
    "sgx.remote_attestation": "dcap",
}
_ANY_VALUE = {
    "libos.entrypoint",
    "loader.argv",
    "loader.entrypoint.uri",
    "loader.entrypoint.sha256",
    "sys.stack.size",
    "sgx.edmm_enable",
    "sgx.enclave_size",
    "sgx.isvprodid",
    "sgx.isvsvn",
    "sgx.max_threads",
    "sgx.trusted_files",
    "sgx.use_exinfo",
}
_CHECKED_VALUE: dict[str, Callable[[Any], bool]] = {
    "fs.mounts": lambda mounts: all(mount.get("type", "chroot") in ("chroot", "tmpfs") for mount in mounts),
    "sgx.enable_stats": lambda enabled: enabled is False,
    "sgx.file_check_policy": lambda policy: policy == "strict",
}


def insecure_keys(manifest: dict[str, Any]) -> list[str]:
    """The dotted names of the settings that are unsafe, unreviewed, or required and missing."""
    settings = dict(_flatten(manifest))
    unsafe = {key for key, value in settings.items() if not _is_safe(key, value)}
    return sorted(unsafe | (_REQUIRED.keys() - settings.keys()))


def _is_safe(key: str, value: object) -> bool:
    if key in _REQUIRED:
        return value == _REQUIRED[key]
    if key in _CHECKED_VALUE:
        return _CHECKED_VALUE[key](value)
    if key.startswith("sgx.cpu_features."):
        return True
    if key.startswith("loader.env."):
        return isinstance(value, str)  # not `passthrough = true`, with which the host picks the value
    return key in _ANY_VALUE


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
