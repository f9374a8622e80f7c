"""Checks of a profile's set-up. One that fails never hides the others."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import Literal, NamedTuple

from pakt import owner
from pakt.advice import command, onboard_command
from pakt.connection import Connection
from pakt.onboarding import pakts
from pakt.onboarding.steps import NO_PROPOSER, upgrade_warnings
from pakt.onboarding.venue import Venue
from pakt.onboarding.venue_steps import EXPIRES_SOON_MS, builder_command, fee_rate, spot_advice
from pakt.perps.records import Instrument
from pakt.profile import Profile
from pakt_attestation.attestor import attestor_keys_of
from pakt_attestation.witness import open_status
from pakt_proto.clock import Clock, readable_time
from pakt_proto.faults import Fault
from pakt_proto.limits import CLOCK_TOLERANCE_MS
from pakt_proto.rpc.client import dial_host, dial_witness
from pakt_proto.v1.witness_service_pb2 import GetStatusRequest

Status = Literal["ok", "warning", "failed", "skipped"]
Finding = tuple[Status, str]
# Each costs 20 of the venue's 1,200 weight a minute, which the agent needs too.
_MAX_MARKETS = 10
_NEEDS_PAKT: Finding = "skipped", "It needs an active Pakt."


class Check(NamedTuple):
    name: str
    status: Status
    detail: str


def examine(profile: Profile, clock: Clock) -> list[Check]:
    with closing(_Examination(profile, clock)) as exam:
        checks = [
            _run("attestation", exam.attestation),
            _run("host", exam.host),
            _run("witness", exam.witness),
            _run("clock", exam.clock),
        ]
        if not (profile.owner and profile.key_address):
            return [
                *checks,
                Check("account", "warning", f"The profile names no account: run {onboard_command()}."),
            ]
        checks += [_run("pakt", exam.pakt), _run("key", exam.key), _run("proposer", exam.proposer)]
        checks.append(_run("attestor_key", exam.attestor_key))
        if exam.active and not pakts.is_on_hyperliquid(exam.active.pakt):
            return checks
        if profile.kind == "delegated":
            checks.append(_run("agent_approval", exam.agent_approval))
        return [
            *checks,
            _run("account_mode", exam.account_mode),
            _run("margin_mode", exam.margin_mode),
            _run("builder", exam.builder),
            _run("evidence", exam.evidence),
        ]


def _run(name: str, check: Callable[[], Finding]) -> Check:
    try:
        return Check(name, *check())
    except Fault as fault:
        return Check(name, "failed", fault.message)


class _Examination:
    """Later checks use what earlier ones found."""

    def __init__(self, profile: Profile, clock: Clock) -> None:
        self._profile, self._clock = profile, clock
        self._connection: Connection | None = None
        # The witness's time, and ours just before and after asking for it.
        self._times_ms: tuple[int, int, int] | None = None
        self.active: pakts.Active | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def attestation(self) -> Finding:
        before_ms = self._clock()
        self._connection = Connection(self._profile, self._clock)
        enclave = self._connection.enclave
        self._times_ms = enclave.witness.time_ms, before_ms, self._clock()
        if upgrades := upgrade_warnings(enclave):
            return "warning", " ".join(upgrades)
        kind = "A SIMULATED enclave" if enclave.environment == "simulated" else "An SGX enclave"
        return "ok", f"{kind} runs the pinned code, MRENCLAVE {enclave.quote.mrenclave.hex()}."

    def host(self) -> Finding:
        with closing(dial_host(self._profile.host_endpoint, timeout_secs=10)) as host:
            host.require_ready()
        return "ok", "It is ready, and so are its enclave, attestor and witness."

    def witness(self) -> Finding:
        profile = self._profile
        if profile.witness_endpoint is None:
            return "warning", "The profile has no witness address, so the host could hold back a disable."
        deployment_id = profile.deployment_id or (self._connection and self._connection.deployment_id)
        if not deployment_id:
            return "skipped", "The deployment is not known."
        request = GetStatusRequest(deployment_id=deployment_id, challenge=os.urandom(32))
        with closing(dial_witness(profile.witness_endpoint, timeout_secs=10)) as witness:
            witness.require_ready()
            before_ms = self._clock()
            signed = witness.GetStatus(request).status
        status = open_status(signed, profile.witness_key, deployment_id, request.challenge)
        self._times_ms = status.time_ms, before_ms, self._clock()
        if profile.owner and not profile.deployment_id:
            return "failed", f"A disable needs the profile's deployment_id: add {deployment_id.hex()}."
        return "ok", "It is ready and answers directly, so a disable does not need the host."

    def clock(self) -> Finding:
        if self._times_ms is None:
            return "skipped", "Neither the host nor the witness gave a time."
        witness_ms, before_ms, after_ms = self._times_ms
        ahead_ms, behind_ms = before_ms - witness_ms, witness_ms - after_ms
        if (skew_ms := max(ahead_ms, behind_ms)) <= CLOCK_TOLERANCE_MS:
            return "ok", f"Within {CLOCK_TOLERANCE_MS // 1000} s of the witness's."
        side = "ahead of" if ahead_ms > 0 else "behind"
        return "failed", f"This computer's clock is {skew_ms / 1000:.0f} s {side} the witness's: turn on NTP."

    def pakt(self) -> Finding:
        if self._connection is None:
            return "skipped", "It needs a verified enclave."
        self.active = pakts.active_pakt(self._connection.account(), marks_only=False)
        if self.active is None:
            return "failed", f"No Pakt is active: run {command('activate')}."
        root, until_ms, now_ms = self.active.root.hex(), self.active.pakt.valid_until * 1000, self._clock()
        if until_ms <= now_ms:
            remedy = f"activate another, as with {command('activate', 'perps-agent')}"
            return "failed", f"{root} expired on {readable_time(until_ms)}: {remedy}."
        if until_ms <= now_ms + EXPIRES_SOON_MS:
            return "warning", f"{root} expires on {readable_time(until_ms)}."
        return "ok", f"{root} is active."

    def key(self) -> Finding:
        if self.active:
            address = self.active.pakt.identity.agent_key
        elif self._connection and self._profile.kind == "delegated":
            address = owner.create_account(self._connection.account())
        else:
            return _NEEDS_PAKT
        if address != self._profile.key_address:
            return "failed", f"The account's key is 0x{address.hex()}, not the profile's key_address."
        return "ok", f"0x{address.hex()}"

    def proposer(self) -> Finding:
        if self.active is None:
            return _NEEDS_PAKT
        if self.active.proposer is None:
            return "warning", NO_PROPOSER
        named, held = f"0x{self.active.proposer.hex()}", pakts.proposer_of(self._profile)
        if held not in (None, self.active.proposer):
            return "failed", f"Only {named} may propose, and the profile's proposer_key is another."
        return "ok", f"Only {named} may propose, and this profile {'holds' if held else 'lacks'} its key."

    def attestor_key(self) -> Finding:
        if self.active is None:
            return _NEEDS_PAKT
        pinned = self._profile.attestor_key
        if others := attestor_keys_of(self.active.pakt.policy()) - {pinned}:
            return (
                "failed",
                f"The Pakt trusts the attestor key 0x{min(others).hex()}, not the profile's 0x{pinned.hex()}.",
            )
        return "ok", f"The Pakt trusts the pinned attestor, 0x{pinned.hex()}."

    def agent_approval(self) -> Finding:
        agent = Venue(self._profile).approval()
        if agent is None:
            return "failed", (
                "Hyperliquid has no approval of the account's key. It expired, was revoked or was never given."
                f" For a new key under the same limits, run {command('renew')}."
            )
        if not agent.name:
            return "warning", "Approved as the unnamed API wallet, whose expiry the venue does not tell."
        if agent.valid_until_ms is None:
            return "ok", f"Approved as {agent.name}."
        left_ms, until = agent.valid_until_ms - self._clock(), readable_time(agent.valid_until_ms)
        if left_ms > EXPIRES_SOON_MS:
            return "ok", f"Approved as {agent.name} until {until}."
        advice = f"run {command('renew')}."
        return (
            ("warning", f"It expires on {until}: {advice}")
            if left_ms > 0
            else ("failed", f"It expired: {advice}")
        )

    def account_mode(self) -> Finding:
        with closing(Venue(self._profile).perps()) as perps:
            account = perps.account()
        if account.equity_usd <= 0 and (advice := spot_advice(self._profile)):
            return "warning", advice
        if account.equity_usd <= 0:
            return (
                "warning",
                f"The mode is {account.mode}, but {account.address} holds nothing to trade with.",
            )
        return "ok", f"The mode is {account.mode}, with ${account.equity_usd:,.2f} of equity."

    def margin_mode(self) -> Finding:
        markets = (
            [each for each in self.active.context.markets if not each.unsupported] if self.active else []
        )
        with closing(Venue(self._profile).perps()) as perps:
            held = [each.market for each in perps.positions() if each.margin_mode == "isolated"]
            set_so = [
                each.name
                for each in markets[:_MAX_MARKETS]
                if perps.cross_leverage(Instrument(each.asset, each.name, each.size_decimals)) is None
            ]
        if isolated := ", ".join(dict.fromkeys(held + set_so)):
            return (
                "failed",
                f"On isolated margin, which makes the enclave refuse opens: {isolated}. Switch to cross.",
            )
        return "ok", f"Cross, in every position and in {len(markets[:_MAX_MARKETS])} allowed markets."

    def builder(self) -> Finding:
        if self.active is None:
            return _NEEDS_PAKT
        if (builder := pakts.builder_of(self.active.pakt)) is None:
            return "ok", "The Pakt allows no builder fee."
        fee = f"{fee_rate(builder[1])} for 0x{builder[0].hex()}"
        if Venue(self._profile).accepts_builder(*builder):
            return "ok", f"Hyperliquid allows {fee}."
        remedy = builder_command(*builder) if self._profile.kind == "wallet" else command("activate")
        return "warning", f"Hyperliquid has no approval of {fee}: run {remedy}."

    def evidence(self) -> Finding:
        if self.active is None:
            return _NEEDS_PAKT
        if problem := self.active.context.account_unavailable:
            return "failed", f"Only exits can be signed: {problem}"
        return "ok", "The attestor can read the account."
