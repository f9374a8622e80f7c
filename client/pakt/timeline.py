"""An account's audit trail: what the enclave decided, what the agent said about it, and what the owner did."""

from collections.abc import Callable, Iterator
from hashlib import sha256
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Any

from pakt.account import Account, Entry
from pakt.drafting.registry import Registry, registry_of
from pakt_attestation.records import cited_evidence
from pakt_enclave.perps import actions
from pakt_enclave.units import date, decimal, dollars, usdt
from pakt_enclave.venues.ethereum.parsing import from_order
from pakt_enclave.venues.hyperliquid import parsing
from pakt_proto.clock import iso_time
from pakt_proto.faults import Code, Fault, invalid, printable
from pakt_proto.receipts import receipt_id
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.ethereum_pb2 import GatewayPlan
from pakt_proto.v1.events_pb2 import AccountEvent
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import ACTIVATED, ChainHead, ReceiptInputs
from pakt_proto.wire import decode

DEFAULT_LIMIT = 50
# What one signed head holds.
MAX_OWNER_EVENTS = 1000
_EVENTS = {
    actions.Open: "open",
    actions.Exit: "close",
    actions.Protect: "protect",
    actions.Cancel: "cancel",
    actions.FreeCancel: "cancel",
    actions.ScheduleCancel: "cancel",
    actions.Modify: "modify",
    actions.SetLeverage: "leverage",
    actions.SetMarginMode: "leverage",
    actions.MoveMargin: "margin",
}


def events(
    account: Account, limit: int = DEFAULT_LIMIT, registry: Registry | None = None
) -> list[dict[str, Any]]:
    """Each signature, refusal, key export and disable, newest first. The host can leave none out.

    `reported` holds callers' own words, which nobody has checked. The rest comes from a verified receipt or
    the witness's signed head, except that markets are named by the registry: by default the profile's venue.
    """
    if limit < 1:
        raise invalid("limit: must be at least 1")
    name_of = market_names(registry or registry_of(account.connection.profile, account.connection.clock))
    return list(islice(trail(account, name_of, min(limit, MAX_OWNER_EVENTS)), limit))


def market_names(registry: Registry | None) -> Callable[[int], str]:
    def name_of(asset: int) -> str:
        nonlocal registry
        try:
            return registry.market(asset).name if registry else f"asset {asset}"
        except Fault:
            # The trail must be readable while the venue is down.
            registry = None
            return name_of(asset)

    return name_of


def trail(account: Account, name_of: Callable[[int], str], owner_events: int) -> Iterator[dict[str, Any]]:
    """Like `events`, but reads only as far back as it is followed."""
    head = account.head(event_limit=owner_events)
    decisions = (
        event_of(entry, name_of, _plan_of(account, entry))
        for entry in _receipts_through(account, head)
        if entry.receipt.outcome.status != ACTIVATED
    )
    # An owner's event bears the sequence number of the receipt that it followed, and a tie goes to the first.
    return merge(map(_owner_event, head.events), decisions, key=itemgetter("sequence"), reverse=True)


def inputs_of(entry: Entry) -> ReceiptInputs:
    receipt, _, record = entry
    if sha256(record.inputs).digest() != receipt.inputs_hash:
        raise Fault(
            Code.VERIFICATION_FAILED, f"the inputs of receipt {receipt.sequence} are not those signed"
        )
    return decode(ReceiptInputs, record.inputs)


def _plan_of(account: Account, entry: Entry) -> GatewayPlan | None:
    """A Gateway order's recipient is not in its calldata, only in the evidence that the enclave judged."""
    inputs = inputs_of(entry)
    if not decode(Intent, inputs.proposal.intent).HasField("prepared_gateway_order"):
        return None
    _, pieces = account.receipt_at(entry.receipt.sequence, with_evidence=True)
    for piece in cited_evidence(inputs, {sha256(piece).digest(): piece for piece in pieces}).values():
        facts = decode(Evidence, decode(Signed, piece).payload).ethereum
        if facts.HasField("plan"):
            return facts.plan
    return None


def _receipts_through(account: Account, head: ChainHead) -> Iterator[Entry]:
    """Newest first, from the head's receipt back to the archives, each linked to the one before it."""
    if head.sequence == head.archived_through:
        return
    sequence, hashed = head.sequence, head.receipt_hash
    for entry in account.receipts(newest_first=True):
        if entry.receipt.sequence > head.sequence:
            continue
        if entry.result.receipt_id != receipt_id(sequence, hashed):
            break
        yield entry
        sequence, hashed = sequence - 1, entry.receipt.previous
    # More may have been archived since the head was signed.
    if sequence > head.archived_through and sequence > account.head().archived_through:
        raise Fault(
            Code.VERIFICATION_FAILED, f"the host left out receipt {sequence}, which the witness holds"
        )


def _owner_event(event: AccountEvent) -> dict[str, Any]:
    if event.HasField("key_export"):
        name, action = "export", "the account's key was exported: no Pakt limits whoever holds it"
    else:
        name, action = "disable", "the owner disabled the Pakt"
    return {
        "time_ms": event.time_ms,
        "time": iso_time(event.time_ms, "seconds"),
        "receipt_id": None,
        "sequence": event.after_sequence,
        "pakt_root": None,
        "event": name,
        "markets": [],
        "action": action,
        "decision": "witnessed",
        "refusal": None,
        "violations": [],
        "reported": [],
    }


def event_of(
    entry: Entry, name_of: Callable[[int], str] = "asset {}".format, plan: GatewayPlan | None = None
) -> dict[str, Any]:
    receipt, result, record = entry
    intent = decode(Intent, inputs_of(entry).proposal.intent)
    kind = intent.WhichOneof("kind") or "activation"
    event, action, assets = (
        kind.removeprefix("prepared_"),
        kind.removeprefix("prepared_").replace("_", " "),
        [],
    )
    if kind in ("hyperliquid_action", "prepared_hyperliquid_order"):
        request = (
            parsing.from_json(intent.hyperliquid_action)
            if kind == "hyperliquid_action"
            else parsing.from_prepared(intent.prepared_hyperliquid_order)
        ).action
        event, action, assets = _EVENTS[type(request)], _describe(request, name_of), list(request.assets)
    elif kind == "prepared_erc20_approval":
        amount = intent.prepared_erc20_approval.amount
        action = f"let Gateway spend {usdt(amount)}" if amount else "reset Gateway's allowance"
    elif kind == "prepared_gateway_order":
        action = f"sell {usdt(from_order(intent.prepared_gateway_order).action.tokens_micro)} for"
        action += f" about {decimal(plan.output_sats, 8)} BTC, paid to {plan.recipient}" if plan else " BTC"
    return {
        "time_ms": receipt.time_ms,
        "time": iso_time(receipt.time_ms, "seconds"),
        "receipt_id": result.receipt_id,
        "sequence": receipt.sequence,
        "pakt_root": receipt.pakt_root.hex(),
        "event": event,
        "markets": [name_of(asset) for asset in assets],
        "action": action,
        "decision": "signed" if result.signed else "refused" if result.refused else "activated",
        "refusal": result.reason or None,
        "violations": result.to_json().get("violations", []),
        "reported": [
            {
                "event": note.event,
                "reason": note.reason,
                "result": note.result,
                "recorded_ms": note.recorded_ms,
            }
            for note in record.annotations
        ],
    }


def _describe(action: actions.PerpsAction, name_of: Callable[[int], str]) -> str:
    if isinstance(action, actions.SetLeverage):
        return f"set {name_of(action.asset)} leverage to {action.leverage}×{', isolated' * action.isolated}"
    if isinstance(action, actions.MoveMargin):
        direction = "into" if action.usd_micro >= 0 else "out of"
        return f"move {dollars(abs(action.usd_micro))} {direction} {name_of(action.asset)}'s isolated margin"
    if isinstance(action, actions.ScheduleCancel):
        return (
            f"cancel every order at {date(action.at_ms // 1000)}"
            if action.at_ms
            else "withdraw the scheduled cancel"
        )
    if isinstance(action, actions.Removal):
        cancels = "; ".join(f"cancel {name_of(asset)} order {oid}" for asset, oid in action.targets)
        return (
            f"{cancels}; {_describe(action.order, name_of)}"
            if isinstance(action, actions.Modify)
            else cancels
        )
    assert isinstance(action, actions.Order)
    parts = [
        f"{'buy' if leg.is_buy else 'sell'} {decimal(leg.size_e8, 8)} {name_of(leg.asset)}"
        f" at {decimal(leg.price_e8, 8)} or better{', reduce-only' * leg.reduce_only}{', resting' * leg.rests}"
        for leg in action.legs
    ]
    parts += [
        f"{trigger.name} at {decimal(trigger.trigger_e8, 8)}"
        + ("" if action.legs else f" on the {name_of(trigger.asset)} {'short' if trigger.is_buy else 'long'}")
        for trigger in action.triggers
    ]
    return "; ".join(parts)


def lines(event: dict[str, Any]) -> list[str]:
    """Safe for a terminal: nothing that an agent wrote can start a line or move the cursor."""
    shown = [f"{event['time']}  {event['event']:<8}  {event['decision']:<7}  {event['action']}"]
    if event["receipt_id"]:
        shown.append(f"    receipt {event['receipt_id']}")
    if event["refusal"]:
        shown.append(f"    refused: {event['refusal']}")
    for note in event["reported"]:
        shown += [
            f"    reported {name}: {note[name]}" for name in ("event", "reason", "result") if note[name]
        ]
    if not event["reported"] and event["decision"] == "signed":
        shown.append("    nothing reported: the signature may have been submitted")
    return [printable(line) for line in shown]
