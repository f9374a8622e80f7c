"""The owner's messages to Hyperliquid: the API wallet, a builder's fee, and moving a wallet account's funds."""

from collections.abc import Callable
from decimal import ROUND_DOWN, Decimal
from typing import Any

from pakt.advice import command
from pakt.onboarding.signing import Card, Signable, Step
from pakt.onboarding.steps import account_facts
from pakt.onboarding.venue import Agent, Unanswered, Venue
from pakt.perps.records import text
from pakt.profile import Profile
from pakt_enclave.units import decimal
from pakt_proto.clock import Clock, readable_time
from pakt_proto.faults import Code, Fault, invalid, printable
from pakt_proto.signing import keccak

DAY_MS = 86_400_000
EXPIRES_SOON_MS = 14 * DAY_MS
# A signature by file may take an hour to come.
CLOSING_KEY_LIFETIME_MS = 2 * 3_600_000
REPLAY_WARNING = (
    "The venue may forget a revoked or expired key's nonces, so approving the same key again permits replay"
    " of what it signed."
)
_AGENT_FIELDS = {"agentAddress": "address", "agentName": "string", "nonce": "uint64"}
_TRANSFER_FIELDS = {"destination": "string", "amount": "string", "time": "uint64"}
_ASSET_FIELDS = {
    **dict.fromkeys(
        ("destination", "sourceDex", "destinationDex", "token", "amount", "fromSubAccount"), "string"
    ),
    "nonce": "uint64",
}
# Balances, as sendAsset names them.
_PERPS, _SPOT = "", "spot"
# Each action's EIP-712 type and members. The last member is its nonce.
_ACTIONS = {
    "approveAgent": ("ApproveAgent", _AGENT_FIELDS),
    "approveBuilderFee": (
        "ApproveBuilderFee",
        {"maxFeeRate": "string", "builder": "address", "nonce": "uint64"},
    ),
    "usdSend": ("UsdSend", _TRANSFER_FIELDS),
    "sendAsset": ("SendAsset", _ASSET_FIELDS),
    "withdraw3": ("Withdraw", _TRANSFER_FIELDS),
}


def fee_rate(tenths_bp: int) -> str:
    return decimal(tenths_bp, 3) + "%"


def builder_command(builder: bytes, tenths_bp: int) -> str:
    return command("wallet", "approve-builder", f"0x{builder.hex()}", fee_rate(tenths_bp))


def default_name(key: bytes) -> str:
    return f"pakt-{key[:4].hex()}"


def free_slot(agents: list[Agent], key: bytes, replace: str | None) -> str:
    """A name for the key. Approving under a name in use evicts its holder, so the owner must ask for that.

    Only the venue knows how many slots an account has: sub-accounts and volume add to the first three.
    """
    names = [agent.name for agent in agents if agent.name]
    if replace is not None:
        if replace not in names:
            listing = ", ".join(names) or "none"
            raise invalid(f"--replace-agent: no API wallet is named {replace} (the account has: {listing})")
        return replace
    if (name := default_name(key)) in names:
        raise invalid(f"another key is approved as {name}: to evict it, add --replace-agent {name}")
    return name


def own_slot(venue: Venue, noted: str | None, clock: Clock, otherwise: str) -> str:
    """The name that the account's key has or had, for the key that replaces it.

    Once the account's key is gone, its name may have passed to another that works, and that one stays.
    Only a closing key, which is known by its short life, may be evicted.
    """
    if agent := venue.approval():
        return agent.name
    return otherwise if _successor(venue, noted, clock) else noted or default_name(venue.key)


def successor_warning(profile: Profile, venue: Venue, clock: Clock) -> str | None:
    """For an owner who stops an account with a profile, or on a page, from before its renewal."""
    agent = _successor(venue, profile.api_wallet, clock) if profile.kind == "delegated" else None
    return agent and (
        f"The API wallet {printable(agent.name)} now belongs to 0x{agent.address.hex()}, which can still trade."
        " If this account was renewed, the agent is NOT stopped: disable it with the renewed profile,"
        " or remove that API wallet at Hyperliquid."
    )


def _successor(venue: Venue, noted: str | None, clock: Clock) -> Agent | None:
    """Another key that now has the account's name, unless it is a closing key."""
    name, soon_ms = noted or default_name(venue.key), clock() + CLOSING_KEY_LIFETIME_MS
    for agent in venue.agents():
        is_lasting = agent.valid_until_ms is None or agent.valid_until_ms > soon_ms
        if agent.name == name and agent.address != venue.key and is_lasting:
            return agent
    return None


def approve_agent(profile: Profile, clock: Clock, name: str, days: int, warnings: list[str]) -> Step:
    venue, until = Venue(profile), readable_time(clock() + days * DAY_MS)
    card = Card(
        "Approve the API wallet at Hyperliquid",
        "The enclave's key may then trade on your Hyperliquid account. It cannot withdraw.",
        {
            "API wallet": f"0x{venue.key.hex()}",
            "Name": name or "(unnamed)",
            "Expires": until,
            **venue_facts(profile),
        },
        warnings,
    )
    outcome = f"Hyperliquid approved the API wallet {name} until {until}."
    prepare = agent_approval(venue, clock, venue.key, name, days * DAY_MS, lambda: outcome)
    return Step("approve-agent", profile.account.owner, card, prepare)


def agent_approval(
    venue: Venue, clock: Clock, key: bytes, name: str, lifetime_ms: int, outcome: Callable[[], str]
) -> Callable[[int], Signable]:
    def prepare(chain_id: int) -> Signable:
        # The unnamed API wallet cannot be given an expiry.
        dated = f"{name} valid_until {clock() + lifetime_ms}" if name else ""
        fields = {"agentAddress": f"0x{key.hex()}", "agentName": dated}
        return _action(venue, clock, "approveAgent", fields, outcome, lambda: bool(venue.approval(key)))(
            chain_id
        )

    return prepare


def revoke_agent(profile: Profile, clock: Clock) -> Step | None:
    """None if the venue has no approval of the account's key."""
    summary = (
        "The venue then refuses everything that this key has signed, even signatures that have not expired."
    )
    warning = f"To trade again afterwards, you will need {command('renew')}."
    return _revocation(profile, clock, Venue(profile).key, "API wallet", summary, [warning])


def revoke_closing_key(profile: Profile, clock: Clock, key: bytes) -> Step | None:
    summary = (
        "This key was never saved, and nobody can use it once pakt has stopped. Revoking it frees its slot."
    )
    return _revocation(profile, clock, key, "closing key", summary, [])


def _revocation(
    profile: Profile, clock: Clock, key: bytes, what: str, summary: str, warnings: list[str]
) -> Step | None:
    venue = Venue(profile)
    if (agent := venue.approval(key)) is None:
        return None
    facts = {"API wallet": f"0x{key.hex()}", "Name": agent.name or "(unnamed)", **venue_facts(profile)}
    card = Card(f"Revoke the {what} at Hyperliquid", summary, facts, warnings)
    # A slot is emptied by giving it to the zero address.
    fields = {"agentAddress": f"0x{bytes(20).hex()}", "agentName": agent.name}
    outcome = f"Hyperliquid revoked the {what}."
    prepare = _action(venue, clock, "approveAgent", fields, lambda: outcome, lambda: not venue.approval(key))
    return Step("revoke-agent", profile.account.owner, card, prepare)


def approve_builder(profile: Profile, clock: Clock, builder: bytes, tenths_bp: int) -> Step:
    address, rate = f"0x{builder.hex()}", fee_rate(tenths_bp)
    card = Card(
        "Approve the builder's fee at Hyperliquid",
        "Orders may then pay this builder a share of their value, on top of the venue's own fee.",
        {"Builder": address, "Highest fee": rate, **venue_facts(profile)},
    )
    fields, outcome = (
        {"maxFeeRate": rate, "builder": address},
        f"Hyperliquid approved a builder fee of {rate}.",
    )
    venue = Venue(profile)
    return Step(
        "approve-builder",
        venue.master,
        card,
        _action(venue, clock, "approveBuilderFee", fields, lambda: outcome),
    )


def withdraw(profile: Profile, clock: Clock, usdc: str, destination: bytes, *, on_venue: bool) -> Step:
    venue, address = Venue(profile), f"0x{destination.hex()}"
    if not on_venue:
        where, kind = "on Arbitrum, less the venue's fee", "withdraw3"
    elif venue.is_unified(venue.master):
        # The venue refuses it usdSend.
        where, kind = "on Hyperliquid, in spot", "sendAsset"
    else:
        where, kind = "on Hyperliquid", "usdSend"
    fields = (
        _from_spot(venue, usdc, destination, _SPOT)
        if kind == "sendAsset"
        else {"destination": address, "amount": usdc}
    )
    card = Card(
        "Withdraw from the wallet account",
        "The backup's key signs this by itself, outside the enclave and the Pakt. It cannot be undone.",
        {
            "Amount": f"{usdc} USDC",
            "From": f"0x{venue.master.hex()}",
            "To": f"{address} {where}",
            **venue_facts(profile),
        },
        [] if destination == profile.owner else ["The destination is not the owner's address."],
    )
    outcome = f"Hyperliquid accepted the transfer of {usdc} USDC to {address} {where}."
    return Step("withdraw", venue.master, card, _action(venue, clock, kind, fields, lambda: outcome))


def move_to_perps(profile: Profile, clock: Clock) -> Step:
    venue = Venue(profile)
    idle = venue.idle_usdc(venue.master).quantize(Decimal("0.000001"), ROUND_DOWN)
    if idle <= 0:
        raise invalid("the account has no USDC in a separate spot balance, so there is nothing to move")
    usdc = text(idle)
    card = Card(
        "Move USDC from spot to perpetuals",
        "The funds stay in this account, where the agent can then trade with them and you can withdraw them.",
        {"Amount": f"{usdc} USDC", **venue_facts(profile)},
    )
    fields, outcome = _from_spot(venue, usdc, venue.master, _PERPS), f"Moved {usdc} USDC to perpetuals."
    return Step(
        "move-to-perps", venue.master, card, _action(venue, clock, "sendAsset", fields, lambda: outcome)
    )


def spot_advice(profile: Profile) -> str | None:
    """If funds have landed where neither the Pakt nor a withdrawal sees them."""
    venue = Venue(profile)
    if (idle := venue.idle_usdc(venue.user)) <= 0:
        return None
    has_command = profile.kind == "wallet" and not profile.sub_account
    how = f"run {command('wallet', 'move-to-perps')}" if has_command else "move it to perpetuals at the venue"
    return f"${idle:,.2f} is in its spot balance, which backs no perpetual: {how}."


def _from_spot(venue: Venue, usdc: str, destination: bytes, balance: str) -> dict[str, str]:
    return {
        "destination": f"0x{destination.hex()}",
        "sourceDex": _SPOT,
        "destinationDex": balance,
        "token": venue.usdc_token(),
        "amount": usdc,
        "fromSubAccount": "",
    }


def _explained(refusal: Fault, venue: Venue) -> Fault:
    if "too many extra agents" not in refusal.message.lower():
        return refusal
    names = ", ".join(agent.name for agent in venue.agents())
    return invalid(
        f"Hyperliquid has no free slot for another API wallet (in use: {names}). Remove one that you no longer"
        " need at the venue, or name it in onboarding's --replace-agent"
    )


def venue_facts(profile: Profile) -> dict[str, str]:
    return {"Network": f"Hyperliquid {profile.network}", **account_facts(profile)}


def _action(
    venue: Venue,
    clock: Clock,
    kind: str,
    fields: dict[str, Any],
    outcome: Callable[[], str],
    is_applied: Callable[[], bool] | None = None,
) -> Callable[[int], Signable]:
    """With `is_applied`, the venue's state decides how it went, since a reply can be lost or come early."""
    primary_type, types = _ACTIONS[kind]
    members, nonce_name = {"hyperliquidChain": "string", **types}, list(types)[-1]

    def prepare(chain_id: int) -> Signable:
        from eth_account.messages import encode_typed_data
        from hyperliquid.utils.signing import user_signed_payload

        message = {
            "hyperliquidChain": "Mainnet" if venue.is_mainnet else "Testnet",
            **fields,
            nonce_name: clock(),
        }
        # A wallet signs only for the chain that it is on, and the venue is told which that was.
        action = {"type": kind, "signatureChainId": hex(chain_id), **message}
        typed_data = user_signed_payload(
            f"HyperliquidTransaction:{primary_type}",
            [{"name": name, "type": member} for name, member in members.items()],
            action,
        ) | {"message": message}
        encoded = encode_typed_data(full_message=typed_data)

        def submit(signature: bytes) -> str:
            # The unnamed API wallet signs an empty name, and sends none.
            sent = {name: value for name, value in action.items() if (name, value) != ("agentName", "")}
            try:
                venue.submit(sent, action[nonce_name], signature)
            except Unanswered:
                if not (is_applied and venue.comes_true(is_applied)):
                    raise
            except Fault as fault:
                # The venue refuses a second attempt if the first went through unseen.
                if not (is_applied and is_applied()):
                    raise _explained(fault, venue) from None
            else:
                if is_applied and not venue.comes_true(is_applied):
                    raise Fault(Code.UNAVAILABLE, "Hyperliquid took the request, but does not show it yet")
            return outcome()

        return Signable(typed_data, keccak(b"\x19" + encoded.version + encoded.header + encoded.body), submit)

    return prepare
