"""/exchange: a bot's signed request in, and the venue's reply or its like out."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from coincurve import PrivateKey

from pakt.account import Account
from pakt.forwarding.allowance import Allowance
from pakt.forwarding.forwarder import CHECK_FIRST, Forwarding, Route
from pakt.forwarding.requests import Json, error_reply, rejection
from pakt.marks import state_directory
from pakt.perps import Perps
from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.records import Instrument
from pakt.proxy.journal import Entry, Journal
from pakt.proxy.reporting import Reporter, log
from pakt.proxy.requests import Signed, authenticate
from pakt.proxy.turns import Turns
from pakt_enclave.perps.actions import Open
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.signing import address_of
from pakt_venues.http import NotSent, TransportError
from pakt_venues.hyperliquid.api import Api, Declined

VENUE_TIMEOUT_SECS = 10
# After this an open's bot has probably given up, found nothing on its account, and asked again.
_LONGEST_TURN_SECS = 10


class Exchange:
    def __init__(self, account: Account) -> None:
        profile, clock = account.connection.profile, account.connection.clock
        if not profile.hyperliquid_url:
            raise invalid("the profile has no hyperliquid_url, which the proxy reads and submits to")
        if not profile.proposer_key:
            raise invalid("the profile has no proposer_key, which the bot signs with")
        self.proposer = address_of(PrivateKey(profile.proposer_key).public_key)
        self._clock = clock
        self._instruments: dict[int, Instrument] = {}
        with ExitStack() as opened:
            self.api = Api(profile.hyperliquid_url, VENUE_TIMEOUT_SECS)
            self._venue = HyperliquidVenue(
                self.api, account.own_address(), testnet=profile.network == "testnet", clock=clock
            )
            perps = opened.enter_context(Perps(account, self._venue))
            self._route = Route(
                perps,
                Allowance(perps, self._instrument_of),
                self.api.info,
                self._submit,
                narrows=True,
            )
            self._journal = Journal(state_directory() / f"proxy-{account.id.hex()}.sqlite")
            opened.callback(self._journal.close)
            self._reporter = Reporter(self._route, self._journal.trim)
            opened.callback(self._reporter.close)
            self._opened = opened.pop_all()
        self.user = self._route.allowance.user
        self._turns = Turns()
        # Known from the start, the Pakt lets a cancel through while the host can read no marks.
        try:
            self._route.allowance.pakt()
        except Fault as fault:
            log.warning("%s", fault)

    async def reply_to(self, document: Any) -> Any:
        """Raises a Fault where the bot should see an HTTP 5xx."""
        try:
            signed = authenticate(document, self.proposer)
        except Fault as fault:
            log.warning("turned away: %s", fault.message)
            return error_reply(fault.message)
        return await self._turns.take(signed.request, partial(self._answer, signed, self._clock()))

    async def close(self) -> None:
        await self._turns.close()
        self._opened.close()

    def _answer(self, signed: Signed, arrived_ms: int) -> Any:
        request = signed.request
        try:
            entry = Entry(self._journal, request.nonce, signed.identity)
        except Fault as fault:
            log.warning("turned away: %s", fault.message)
            return (
                rejection(request.action, fault.message) if request.is_cancel else error_reply(fault.message)
            )
        if entry.reply is not None:
            log.info("%s %d: sent again, and given the same reply", request.action["type"], request.nonce)
            return entry.reply
        is_late = self._clock() - arrived_ms > _LONGEST_TURN_SECS * 1000
        if is_late and isinstance(request.parts[0], Open) and not entry.prepared:
            message = f"this open waited over {_LONGEST_TURN_SECS} s for its turn, so nothing was signed"
            log.warning("order %d: %s", request.nonce, message)
            return rejection(request.action, message)

        forwarding = Forwarding(self._route, request, entry)
        try:
            reply = forwarding.reply()
        except Fault as fault:
            self._reporter.report(request, forwarding, None, fault)
            if fault.code == Code.INVALID_REQUEST:
                return rejection(request.action, fault.message)
            raise
        entry.keep_reply(reply)
        self._reporter.report(request, forwarding, reply, None)
        return reply

    def _submit(self, submission: Json) -> Any:
        try:
            return self.api.exchange(submission)
        except (NotSent, Declined) as error:
            raise Fault(Code.UNAVAILABLE, f"Hyperliquid did not take the request: {error}") from None
        except TransportError as error:
            message = f"Hyperliquid may have acted, but did not answer ({error}): {CHECK_FIRST}"
            raise Fault(Code.UNAVAILABLE, message) from None

    def _instrument_of(self, asset: int) -> Instrument:
        if asset not in self._instruments:
            perp = self._venue.registry.market(asset)
            # A delisted perpetual keeps its name, and may still hold a position.
            if perp.name == f"asset {asset}":
                raise invalid(f"asset {asset} {perp.unsupported}: only perpetuals are signed")
            self._instruments[asset] = Instrument(asset, perp.name, perp.size_decimals)
        return self._instruments[asset]
