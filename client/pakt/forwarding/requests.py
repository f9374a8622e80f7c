"""A bot's request, and replies to it in the venue's format."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import json

from pakt.results import Result
from pakt_enclave.perps.actions import Order, PerpsAction, Target, order_of
from pakt_enclave.venues.hyperliquid import parsing
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction

Json = dict[str, Any]
CANCELS = ("cancel", "cancelByCloid")
# The types of action that get a status for each entry, and the key that lists those.
_ENTRIES = {"order": "orders", "batchModify": "modifies", "cancel": "cancels", "cancelByCloid": "cancels"}


@dataclass(slots=True)
class Request:
    """Raises a Fault if no Pakt could sign the action."""

    action: Json
    nonce: int
    expires_ms: int | None = None
    vault_address: str | None = None
    # What the enclave will take the action for. A long cancel is one of these for each part.
    parts: list[PerpsAction] = field(init=False)

    def __post_init__(self) -> None:
        parsed = [_parse(part) for part in in_parts(self.action)]
        self.parts = [each.action for each in parsed]
        # The venue's own order of keys, which is the one that is hashed.
        self.action = parsed[0].wire
        if len(parsed) > 1:
            self.action["cancels"] = [entry for each in parsed for entry in each.wire["cancels"]]

    @property
    def is_cancel(self) -> bool:
        return self.action["type"] in CANCELS

    @property
    def assets(self) -> list[int]:
        return list({asset: None for part in self.parts for asset in part.assets})

    @property
    def order(self) -> Order | None:
        """The order that it places, if any."""
        return order_of(self.parts[0])

    @property
    def targets(self) -> list[Target]:
        """The orders that it cancels or modifies."""
        return [target for part in self.parts for target in getattr(part, "targets", ())]


@dataclass(slots=True)
class Decision:
    """One answer of the enclave, and the venue's reply if that was submitted and answered."""

    event: str
    result: Result
    reply: Any = None


def in_parts(action: Json) -> list[Json]:
    """Only a cancel is split. Each part of an order would need a nonce that the bot did not choose."""
    cancels, most = action.get("cancels"), parsing.MAX_LEGS
    if action.get("type") not in CANCELS or not isinstance(cancels, list) or len(cancels) <= most:
        return [action]
    return [action | {"cancels": cancels[start : start + most]} for start in range(0, len(cancels), most)]


def legs_of(action: Json) -> list[Json]:
    """The orders that it places, triggers included."""
    if action["type"] == "modify":
        return [action["order"]]
    if action["type"] == "batchModify":
        return [each["order"] for each in action["modifies"]]
    return list(action.get("orders", ()))


def trigger_of(leg: Json) -> Json:
    """Empty for a limit order."""
    trigger: Json = leg["t"].get("trigger", {})
    return trigger


def error_reply(message: str) -> Json:
    return {"status": "err", "response": message}


def statuses_reply(action: Json, statuses: list[Any]) -> Json:
    kind = "cancel" if action["type"] in CANCELS else "order"
    return {"status": "ok", "response": {"type": kind, "data": {"statuses": statuses}}}


def rejection(action: Json, message: str) -> Json:
    """As the venue turns down an action of that type. Some clients take "err" on a cancel for "not found"."""
    if action["type"] not in _ENTRIES:
        return error_reply(message)
    return statuses_reply(action, [{"error": message} for _ in action[_ENTRIES[action["type"]]]])


def refusal_text(result: Result) -> str:
    wait_ms = result.outcome.retry_after_ms
    retry = f" Retry in {wait_ms} ms." if wait_ms else ""
    return f"Refused by the Pakt ({', '.join(dict.fromkeys(result.violated))}): {result.reason}{retry}"


def statuses_in(reply: Any, count: int) -> list[Any]:
    """One for each of `count` entries, though the venue may give one error for them all."""
    match reply:
        case {"status": "ok", "response": {"data": {"statuses": [*statuses]}}} if len(statuses) == count:
            return statuses
        case {"status": "ok", "response": {"data": {"statuses": [{"error": error}]}}}:
            return [{"error": error}] * count
        case {"status": "ok", "response": {"type": "default"}}:
            return ["success"] * count
        case {"status": "err", "response": error}:
            return [{"error": error}] * count
    return [{"error": "Hyperliquid gave no usable answer."}] * count


def error_in(status: Any) -> str:
    """Empty unless the entry failed."""
    return str(status["error"]) if isinstance(status, dict) and "error" in status else ""


def _parse(action: Json) -> parsing.Parsed:
    return parsing.from_json(
        HyperliquidAction(action_json=json.encode(action).decode(), nonce=1, expires_after_ms=1)
    )
