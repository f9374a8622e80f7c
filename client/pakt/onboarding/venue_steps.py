"""The owner's messages to Hyperliquid: the API wallet, a builder's fee, and moving a wallet account's funds."""

from collections.abc import Callable
from typing import Any

from pakt.onboarding.signing import Card, Signable, Step
from pakt.onboarding.steps import account_facts
from pakt.onboarding.venue import Agent, Venue
from pakt.profile import Profile
from pakt_enclave.units import decimal
from pakt_proto.clock import Clock, readable_time
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.signing import keccak

DAY_MS = 86_400_000
REPLAY_WARNING = (
    "The venue may forget a revoked or expired key's nonces, so approving the same key again permits replay"
    " of what it signed. To get a new key, onboard under a new label."
)
_NAMED_SLOTS = 3
_AGENT_FIELDS = {"agentAddress": "address", "agentName": "string", "nonce": "uint64"}
_TRANSFER_FIELDS = {"destination": "string", "amount": "string", "time": "uint64"}
# Each action's EIP-712 type and members. The last member is its nonce.
_ACTIONS = {
    "approveAgent": ("ApproveAgent", _AGENT_FIELDS),
    "approveBuilderFee": (
        "ApproveBuilderFee",
        {"maxFeeRate": "string", "builder": "address", "nonce": "uint64"},
    ),
    "usdSend": ("UsdSend", _TRANSFER_FIELDS),
    "withdraw3": ("Withdraw", _TRANSFER_FIELDS),
}


def fee_rate(tenths_bp: int) -> str:
    return decimal(tenths_bp, 3) + "%"


def builder_command(builder: bytes, tenths_bp: int) -> str:
    return f"pakt wallet approve-builder 0x{builder.hex()} {fee_rate(tenths_bp)}"


def free_slot(agents: list[Agent], key: bytes, replace: str | None) -> str:
    """A name for the key. Approving under a name in use evicts its holder, so the owner must ask for that."""
    names, name = [agent.name for agent in agents if agent.name], f"pakt-{key[:4].hex()}"
    listing = ", ".join(names) or "none"
    if replace is not None:
        if replace not in names:
            raise invalid(f"--replace-agent: no API wallet is named {replace} (the account has: {listing})")
        return replace
    if name in names or len(names) >= _NAMED_SLOTS:
        raise invalid(
            f"no named API wallet slot is free ({listing}): remove one at the venue, or give --replace-agent NAME"
        )
    return name


def approve_agent(profile: Profile, clock: Clock, name: str, days: int, warnings: list[str]) -> Step:
    venue, until_ms = Venue(profile), clock() + days * DAY_MS
    address = f"0x{venue.key.hex()}"
    card = Card(
        "Approve the API wallet at Hyperliquid",
        "The enclave's key may then trade on your Hyperliquid account. It cannot withdraw.",
        {"API wallet": address, "Name": name, "Expires": readable_time(until_ms), **_facts(profile)},
        warnings,
    )
    fields = {"agentAddress": address, "agentName": f"{name} valid_until {until_ms}"}
    outcome = f"Hyperliquid approved the API wallet {name} until {readable_time(until_ms)}."
    prepare = _action(venue, clock, "approveAgent", fields, lambda: outcome)
    return Step("approve-agent", profile.account.owner, card, prepare)


def revoke_agent(profile: Profile, clock: Clock) -> Step | None:
    """None if the venue has no approval of the account's key."""
    venue = Venue(profile)
    if (agent := venue.approval()) is None:
        return None
    card = Card(
        "Revoke the API wallet at Hyperliquid",
        "The venue then refuses everything that this key has signed, even signatures that have not expired.",
        {"API wallet": f"0x{agent.address.hex()}", "Name": agent.name or "(unnamed)", **_facts(profile)},
        [REPLAY_WARNING],
    )

    def outcome() -> str:
        if venue.approval():
            raise Fault(Code.UNAVAILABLE, "Hyperliquid took the revocation, but still lists the API wallet")
        return "Hyperliquid revoked the API wallet."

    # A slot is emptied by giving it to the zero address.
    fields = {"agentAddress": f"0x{bytes(20).hex()}", "agentName": agent.name}
    prepare = _action(venue, clock, "approveAgent", fields, outcome)
    return Step("revoke-agent", profile.account.owner, card, prepare)


def approve_builder(profile: Profile, clock: Clock, builder: bytes, tenths_bp: int) -> Step:
    address, rate = f"0x{builder.hex()}", fee_rate(tenths_bp)
    card = Card(
        "Approve the builder's fee at Hyperliquid",
        "Orders may then pay this builder a share of their value, on top of the venue's own fee.",
        {"Builder": address, "Highest fee": rate, **_facts(profile)},
    )
    fields, outcome = (
        {"maxFeeRate": rate, "builder": address},
        f"Hyperliquid approved a builder fee of {rate}.",
    )
    venue = Venue(profile)
    return Step(
        "approve-builder",
        venue.user,
        card,
        _action(venue, clock, "approveBuilderFee", fields, lambda: outcome),
    )


def withdraw(profile: Profile, clock: Clock, usdc: str, destination: bytes, *, on_venue: bool) -> Step:
    venue, address = Venue(profile), f"0x{destination.hex()}"
    where = "on Hyperliquid" if on_venue else "on Arbitrum, less the venue's fee"
    card = Card(
        "Withdraw from the wallet account",
        "The backup's key signs this by itself, outside the enclave and the Pakt. It cannot be undone.",
        {
            "Amount": f"{usdc} USDC",
            "From": f"0x{venue.user.hex()}",
            "To": f"{address} {where}",
            **_facts(profile),
        },
        [] if destination == profile.owner else ["The destination is not the owner's address."],
    )
    outcome = f"Hyperliquid accepted the transfer of {usdc} USDC to {address} {where}."
    kind, fields = "usdSend" if on_venue else "withdraw3", {"destination": address, "amount": usdc}
    return Step("withdraw", venue.user, card, _action(venue, clock, kind, fields, lambda: outcome))


def _facts(profile: Profile) -> dict[str, str]:
    return {"Network": f"Hyperliquid {profile.network}", **account_facts(profile)}


def _action(
    venue: Venue,
    clock: Clock,
    kind: str,
    fields: dict[str, Any],
    outcome: Callable[[], str],
) -> Callable[[int], Signable]:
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
            venue.submit(
                {name: value for name, value in action.items() if value != ""}, action[nonce_name], signature
            )
            return outcome()

        return Signable(typed_data, keccak(b"\x19" + encoded.version + encoded.header + encoded.body), submit)

    return prepare
