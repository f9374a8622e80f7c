"""Admitting callers: who they are, how much they may ask, and whether the RPC's rule lets them."""

import ipaddress
import logging
import math
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import grpc

from pakt_proto.faults import Code, Fault, invalid
from pakt_service import tls
from pakt_service.account_tokens import AccountTokens
from pakt_service.caller import Tenant, current_tenant
from pakt_service.credentials import NOBODY, AccessFile, Credential, read_access, token_hash
from pakt_service.endpoints import ACCOUNT_TOKEN_PREFIX
from pakt_service.rules import BUSY_TENANTS, POLLS, POLLS_PER_TENANT, Capacity, Public, Rank, Scoped
from pakt_service.throttles import Bucket, PartOfBucket, Slots

_log = logging.getLogger(__name__)
# Calls under way. Strangers have their own, so they can take none from a tenant.
STRANGER_CALLS, CALLS_PER_SOURCE = 256, 32
_MAX_PUBLIC_BYTES = 16 * 1024
_BURST_SECS = 2
_TENANT_UPLOAD_SECS, _STRANGER_UPLOAD_SECS = 20, 3
_SOURCES = 50_000
# Checked ones that are remembered.
_ACCOUNT_TOKENS = 20_000
# Of its issuer's rate and its tenant's calls. An account's token is in an agent's or a browser's hands,
# and must leave room for the other accounts' exits.
_ACCOUNT_PART = 1 / 8

Handle = Callable[[Iterator[bytes], grpc.ServicerContext], Any]
_fingerprint = lru_cache(4096)(tls.fingerprint)


class _Caller(NamedTuple):
    credential: Credential
    tenant: Tenant
    bucket: Bucket
    # Only exits draw on it, so no other calls can use up their rate.
    exit_bucket: Bucket
    # The same for all of one account's tokens, but apart for those that only read. None for other credentials.
    holder: Hashable = None


class _Room:
    """Calls under way: in all, for each tenant, and for each holder of an account's token."""

    def __init__(self, total: int, each: int) -> None:
        self._tenants = Slots(total, each)
        self._holders = Slots(total, math.ceil(each * _ACCOUNT_PART))

    def enter(self, caller: _Caller) -> bool:
        if not self._tenants.enter(caller.tenant.name):
            return False
        if caller.holder and not self._holders.enter(caller.holder):
            self._tenants.leave(caller.tenant.name)
            return False
        return True

    def leave(self, caller: _Caller) -> None:
        if caller.holder:
            self._holders.leave(caller.holder)
        self._tenants.leave(caller.tenant.name)


class Guard:
    def __init__(
        self,
        access_file: Path,
        capacity: Capacity,
        *,
        takes_certificates: bool,
        tokens: AccountTokens | None = None,
    ) -> None:
        self._tokens = tokens or AccountTokens()
        self._path, self._takes_certificates = access_file, takes_certificates
        self._callers: dict[tuple[str, bytes], _Caller] = {}
        self._tenant_slots = _Room(BUSY_TENANTS * capacity.calls, capacity.calls)
        self._ordinary_slots = _Room(BUSY_TENANTS * capacity.ordinary_calls, capacity.ordinary_calls)
        self._poll_slots = _Room(POLLS, POLLS_PER_TENANT)
        self._stranger_slots = Slots(STRANGER_CALLS, CALLS_PER_SOURCE)
        # Calls whose request has yet to arrive, and when to give up on each.
        self._uploads: dict[grpc.ServicerContext, float] = {}
        self._account_buckets = lru_cache(_ACCOUNT_TOKENS)(_parts_of)
        self.problem = ""
        self._version = self._file_version()
        self._admit(read_access(access_file))

    def tend(self) -> None:
        """Call it a few times a second."""
        now = time.monotonic()
        for context, deadline in self._uploads.copy().items():
            if now > deadline:
                context.cancel()
        version = self._file_version()
        if version == self._version and not self.problem:
            return
        self._version = version
        try:
            self._admit(read_access(self._path))
        except Fault as fault:
            # The change may have been a revocation.
            self._admit(NOBODY)
            if fault.message != self.problem:
                _log.error("refusing every credential: %s", fault.message)
            self.problem = fault.message
        else:
            self.problem = ""
            _log.info("read %d credentials", len(self._callers))

    def tenant_of(self, context: grpc.ServicerContext) -> str:
        """Who opens a stream. Each call on it is then admitted like any other."""
        caller = self._identify(context)
        if caller is None:
            raise Fault(Code.UNAUTHENTICATED, "a stream needs a token or certificate that is not revoked")
        return caller.tenant.name

    def protect(
        self,
        name: str,
        rule: Scoped | Public | None,
        parse: Callable[[bytes], Any],
        serve: Callable[[Any], Any],
    ) -> Handle:
        """The handler takes a stream, so that it can refuse a caller before waiting for their request."""
        if isinstance(rule, Scoped):
            return self._scoped(name, rule, parse, serve)
        if isinstance(rule, Public):
            return self._public(name, rule, parse, serve)

        def refuse(_: Iterator[bytes], __: grpc.ServicerContext) -> Any:
            raise Fault(Code.PERMISSION_DENIED, f"{name} has no access rule, so nobody may call it")

        return refuse

    def _scoped(
        self, name: str, rule: Scoped, parse: Callable[[bytes], Any], serve: Callable[[Any], Any]
    ) -> Handle:
        service = rule.service
        slots = self._poll_slots if rule.is_poll else self._tenant_slots

        def admit(caller: _Caller, stream: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            credential = caller.credential
            # One unit at once, so that a request that does not parse is not free.
            has_paid = caller.bucket.take()
            if not has_paid and not rule.rank:
                raise _too_fast(credential)
            request = parse(self._receive(stream, context, _TENANT_UPLOAD_SECS))
            rank = rule.rank(request) if rule.rank else Rank.ORDINARY
            cost = max(rule.cost(request), 1) if rule.cost else 1
            in_rate = has_paid and (cost == 1 or caller.bucket.take(cost - 1, paid=1))
            if not in_rate and not (rank is Rank.EXIT and caller.exit_bucket.take(cost)):
                raise _too_fast(credential)
            if rule.is_poll:
                response = answer(credential, request)
                # It may have been revoked during the wait.
                self._require_caller(context, service)
                return response
            if rank is not Rank.ORDINARY:
                return answer(credential, request)
            if not self._ordinary_slots.enter(caller):
                raise _too_many(service)
            try:
                return answer(credential, request)
            finally:
                self._ordinary_slots.leave(caller)

        def answer(credential: Credential, request: Any) -> Any:
            if rule.check:
                rule.check(credential, request)
            return rule.serve(credential, request) if rule.serve else serve(request)

        def handle(stream: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            caller = self._require_caller(context, service)
            credential, tenant = caller.credential, caller.tenant
            if service not in credential.services:
                raise Fault(Code.PERMISSION_DENIED, f"credential {credential.id} is not for the {service}")
            if credential.read_only and not rule.only_reads:
                raise Fault(Code.PERMISSION_DENIED, f"a read-only credential cannot call {name}")
            if not slots.enter(caller):
                raise _too_many(service)
            before = current_tenant.set(tenant)
            try:
                return admit(caller, stream, context)
            except Fault as fault:
                if fault.code == Code.PERMISSION_DENIED:
                    _log.warning("refused %s to credential %s of %s", name, credential.id, tenant.name)
                raise
            finally:
                current_tenant.reset(before)
                slots.leave(caller)

        return handle

    def _public(
        self, name: str, rule: Public, parse: Callable[[bytes], Any], serve: Callable[[Any], Any]
    ) -> Handle:
        bucket_of = lru_cache(_SOURCES)(lambda _: _bucket(rule.source_rate))
        total = _bucket(rule.total_rate) if rule.total_rate else None

        def stranger_in_rate(source: str) -> bool:
            return bucket_of(source).take() and (not total or total.take())

        def handle(stream: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            caller = None
            # An account's token that cannot be checked yet must not stop a disable.
            with suppress(Fault):
                caller = self._identify(context)
            if caller and self._tenant_slots.enter(caller):
                leave = partial(self._tenant_slots.leave, caller)
            elif self._stranger_slots.enter(source := _source(context.peer())):
                leave = partial(self._stranger_slots.leave, source)
                caller = None
            else:
                raise Fault(Code.OVERLOADED, "too many calls without a credential are under way")
            try:
                in_rate = caller.bucket.take(rule.cost) if caller else stranger_in_rate(source)
                if in_rate or rule.is_urgent:
                    encoded = self._receive(stream, context, _STRANGER_UPLOAD_SECS)
                    if len(encoded) > _MAX_PUBLIC_BYTES:
                        raise invalid(f"a {name} request is limited to {_MAX_PUBLIC_BYTES} bytes")
                    request = parse(encoded)
                    if in_rate or (rule.is_urgent and rule.is_urgent(request)):
                        return serve(request)
                raise Fault(Code.OVERLOADED, f"too many {name} calls: wait a second")
            finally:
                leave()

        return handle

    def _require_caller(self, context: grpc.ServicerContext, service: str) -> _Caller:
        caller = self._identify(context)
        if caller is None:
            raise Fault(
                Code.UNAUTHENTICATED, f"the {service} needs a token or certificate that it has not revoked"
            )
        return caller

    def _identify(self, context: grpc.ServicerContext) -> _Caller | None:
        """A token, if there is one, decides. Only its hash is compared, so timing tells nothing of it."""
        for key, value in context.invocation_metadata():
            if key == "authorization":
                scheme, _, token = str(value).partition(" ")
                if scheme.lower() != "bearer":
                    return None
                if token.startswith(ACCOUNT_TOKEN_PREFIX):
                    return self._account_callers(token)
                return self._callers.get(("token", token_hash(token)))
        if self._takes_certificates:
            for pem in context.auth_context().get("x509_pem_cert", ()):
                return self._callers.get(("certificate", _fingerprint(pem)))
        return None

    def _account_caller(self, token: str) -> _Caller | None:
        """It spends its issuer's rate, or a tenant could multiply that."""
        credential = self._tokens.credential_of(token)
        issuer = credential and self._callers.get((credential.kind, credential.sha256))
        if not (credential and issuer):
            return None
        holder = credential.sha256, credential.accounts, credential.read_only
        buckets = self._account_buckets(holder, issuer.bucket, issuer.exit_bucket)
        return _Caller(credential, issuer.tenant, *buckets, holder)

    def _receive(self, stream: Iterator[bytes], context: grpc.ServicerContext, patience_secs: float) -> bytes:
        self._uploads[context] = time.monotonic() + patience_secs
        try:
            return next(stream)
        except (StopIteration, grpc.RpcError):
            raise invalid("the call carried no request") from None
        finally:
            del self._uploads[context]

    def _admit(self, access: AccessFile) -> None:
        at_host, at_attestor = access.evidence_shares("host"), access.evidence_shares("attestor")
        callers = {}
        for credential in access.credentials:
            key: tuple[str, bytes] = (credential.kind, credential.sha256)
            share = (at_host if "host" in credential.services else at_attestor).get(credential.tenant, 0)
            known, rate = self._callers.get(key), credential.rate
            if known and known.bucket.rate == rate:
                buckets = known.bucket, known.exit_bucket
            else:
                buckets = _bucket(rate), _bucket(rate)
            callers[key] = _Caller(credential, Tenant(credential.tenant, share), *buckets)
        self._callers = callers
        self._tokens.follow(access)
        # Last, so that it holds nothing from the file as it was.
        self._account_callers = lru_cache(_ACCOUNT_TOKENS)(self._account_caller)

    def _file_version(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_ctime_ns, status.st_size


def _bucket(rate: float) -> Bucket:
    return Bucket(rate, rate * _BURST_SECS)


def _parts_of(_holder: Hashable, bucket: Bucket, exit_bucket: Bucket) -> tuple[Bucket, Bucket]:
    return PartOfBucket(bucket, _ACCOUNT_PART), PartOfBucket(exit_bucket, _ACCOUNT_PART)


def _too_many(service: str) -> Fault:
    return Fault(Code.OVERLOADED, f"the {service} has too many calls under way")


def _too_fast(credential: Credential) -> Fault:
    if credential.grant:
        rate = credential.rate * _ACCOUNT_PART
        message = f"this account's token is over its rate of {rate:g} a second, or its issuer is over its own"
        return Fault(Code.OVERLOADED, message)
    return Fault(
        Code.OVERLOADED, f"credential {credential.id} is over its rate of {credential.rate} a second"
    )


def _source(peer: str) -> str:
    """An IPv4 address, or an IPv6 /64: one subscriber has all of that."""
    family, _, address = peer.rpartition(":")[0].partition(":")
    if family != "ipv6":
        return address
    ip = ipaddress.IPv6Address(unquote(address).strip("[]"))
    return str(ip.ipv4_mapped or ip.packed[:8].hex())
