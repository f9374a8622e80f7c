"""The host's way to the attestor or the witness, at any of several addresses."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor

from pakt_proto.faults import Code, Fault
from pakt_proto.rpc.client import Endpoint, Remote


class CredentialRefused(Fault):
    """The peer refused the host's own credential, perhaps for only one of the accounts in a call."""


class Upstream:
    """Stays with an address until it is unavailable. Every RPC of both services is safe to send again."""

    def __init__(
        self, service: ServiceDescriptor, endpoints: Sequence[Endpoint], *, peer: str, timeout_secs: float
    ) -> None:
        self._remotes = [Remote(service, each, peer=peer, timeout_secs=timeout_secs) for each in endpoints]
        self._peer = peer
        self._current = 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        methods = [getattr(remote, name) for remote in self._remotes]

        def call(request: Any) -> Any:
            start, first = self._current, None
            for index in range(start, start + len(methods)):
                try:
                    return methods[index % len(methods)](request)
                except Fault as raised:
                    fault = self._as_ours(raised)
                if fault.code != Code.UNAVAILABLE:
                    # The first address may have acted, which a later "overloaded" must not hide.
                    raise first if first and fault.code != Code.NOT_FOUND else fault
                first = first or fault
                self._current = (index + 1) % len(methods)
            assert first
            raise first

        setattr(self, name, call)
        return call

    def require_ready(self) -> None:
        """Moves on to an address that is ready, and raises if none is."""
        start, faults = self._current, []
        for offset in range(len(self._remotes)):
            index = (start + offset) % len(self._remotes)
            try:
                self._remotes[index].require_ready()
            except Fault as fault:
                faults.append(fault)
                continue
            if faults:
                self._current = index
            return
        raise faults[0]

    def close(self) -> None:
        for remote in self._remotes:
            remote.close()

    def _as_ours(self, fault: Fault) -> Fault:
        """Passed on as it is, this would tell a tenant that its own credential is bad."""
        if fault.code in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED):
            return CredentialRefused(
                Code.UNAVAILABLE, f"the {self._peer} refused the host's credential: {fault.message}"
            )
        return fault
