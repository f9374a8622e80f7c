"""Each safeguard, and how to take it out of this process. There is no putting it back."""

import ast
import inspect
from collections.abc import Callable
from functools import reduce
from pkgutil import resolve_name
from types import CodeType
from typing import NamedTuple

from pakt_proto import domains
from pakt_proto.sealing import Sealer


class StaleMutant(Exception):
    """The source has changed, and the mutant must follow it."""


class Mutant(NamedTuple):
    apply: Callable
    # The model's rules that this safeguard upholds. Failing on any other does not count.
    reasons: tuple


def _named(name):
    try:
        return resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise StaleMutant(f"{name} is gone: {error}") from None


def _functions(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _functions(constant)


def never_refuse(module_name, *phrases):
    """Makes false, in whichever function holds it, each `if` that raises or returns one of the phrases."""
    module = _named(module_name)
    tree = ast.parse(inspect.getsource(module))
    before = {code.co_qualname: code for code in _functions(compile(tree, module.__file__, "exec"))}
    for phrase in phrases:
        found = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.If)
            and isinstance(node.body[0], ast.Raise | ast.Return)
            and phrase in ast.unparse(node.body[0])
        ]
        if len(found) != 1:
            raise StaleMutant(f'{module_name} has {len(found)} refusals that say "{phrase}", not one')
        found[0].test = ast.copy_location(ast.Constant(False), found[0].test)
    for code in _functions(compile(tree, module.__file__, "exec")):
        if code != before[code.co_qualname] and "<" not in code.co_qualname:
            target = reduce(getattr, code.co_qualname.split("."), module)
            if inspect.isfunction(target):
                target.__code__ = code


def wrap(name, replacement):
    """`replacement` gets the original before its arguments."""
    original = _named(name)
    owner, _, attribute = name.rpartition(".")
    setattr(_named(owner), attribute, lambda *arguments: replacement(original, *arguments))


def _no_commit_authentication():
    """Commits stay sealed, under a key that needs no secret."""
    for module in ("pakt_enclave.keys", "pakt_attestor.witness.service", "tests.hostile.moves.host"):
        wrap(f"{module}.commit_sealer", lambda _, own, peer, of: Sealer(bytes(32), domains.COMMITS + of))


def _forget_reservations(_, ledger, account):
    reserved = ledger.reserved
    reserved.legs, reserved.cancels, reserved.leverages = [], [], []


def _trust_any_proposer(require_signer, digest, signature, address, role):
    if role != "proposer":
        require_signer(digest, signature, address, role)


_COMMITS, _EVIDENCE = "pakt_attestor.witness.commits", "pakt_enclave.evidence"
_INVARIANTS = ("leverage_cap", "liquidity_reserve", "health_floor", "equity_floor", "total_exposure_cap")
MUTANTS = {
    "state comparison": Mutant(
        lambda: never_refuse(_COMMITS, "starting state is not", "sequence number is not"), ("fork",)
    ),
    "commit authentication": Mutant(_no_commit_authentication, ("forgery",)),
    "clock check": Mutant(lambda: never_refuse(_COMMITS, "CLOCK_SKEW"), ("clock",)),
    "reservations": Mutant(
        lambda: wrap("pakt_enclave.hyperliquid.ledger.Ledger.release", _forget_reservations),
        (*_INVARIANTS, "projection"),
    ),
    "evidence age": Mutant(lambda: never_refuse(_EVIDENCE, "is stale"), ("evidence age",)),
    "evidence's account binding": Mutant(
        lambda: never_refuse(_EVIDENCE, "is for another account"), ("evidence binding",)
    ),
    "proposer check": Mutant(
        lambda: wrap("pakt_enclave.consent.require_signer", _trust_any_proposer), ("proposer",)
    ),
    "disable": Mutant(lambda: never_refuse(_COMMITS, "the owner disabled"), ("disable",)),
}
