"""Writes a sandbox's directory, to be kept as a fixture: python -m tests.stored.write NAME

Add one whenever a stored format gains a version, and never rewrite one. Its keys are throwaway.
"""

import json
import sys
from pathlib import Path

from pakt import gateway
from pakt.intents import parse_intent
from pakt_simulator.sandbox import Sandbox
from tests.kit import USD, call_pakt, run_pakt
from tests.trading.actions import (
    cancel,
    ioc,
    isolate,
    limit,
    modify,
    move_margin,
    on_position,
    open_with_stop,
    order,
    set_leverage,
    trigger,
)

CLOID = "0x" + "12" * 16


def certify_a_signing_key(directory, clock):
    """The named key stays, and takes over once the certificate has ended."""

    def printed(*arguments):
        return call_pakt("signing-key", *arguments, clock=clock).stdout.strip()

    certificate = printed("certify", printed("new", "--dir", directory), "--key", directory / "attestor.key")
    assert printed("install", certificate, "--dir", directory)


def write(directory):
    accounts = {}

    def ask(name, trader, intent):
        result = trader.propose(intent)
        asked = {"intent": parse_intent(intent).SerializeToString().hex(), "answer": result.to_json()}
        accounts.setdefault(name, {"root": trader.root.hex(), "requests": []})["requests"].append(asked)
        return result

    with Sandbox(directory, "perps-agent", ethereum=True) as sandbox:
        perps, wallet = sandbox.trader, sandbox.add_trader("usdt-gateway", kind="wallet")
        for action in (set_leverage(3), open_with_stop(), on_position(trigger("59000"))):
            perps.submit(ask("perps", perps, perps.action(action)))
            sandbox.clock.advance(20)
        looser = min(sandbox.venue.open_orders(perps.user), key=lambda each: each["triggerPx"])["oid"]
        for action in (cancel(looser), open_with_stop(), set_leverage(2), open_with_stop("1")):
            ask("perps", perps, perps.action(action))
        ask("wallet", wallet, gateway.prepare_approval(wallet.account, 50 * USD).intent)
        certify_a_signing_key(directory / "attestor", sandbox.clock)
        bot = sandbox.add_trader("bot")
        for action in (isolate(3), order(ioc()), order(limit(cloid=CLOID)), move_margin(5)):
            bot.submit(ask("bot", bot, bot.action(action)))
            sandbox.clock.advance(20)
        # These stay reserved.
        for action in (modify(CLOID, limit(price="58000")), move_margin(5), order(limit(size="1"))):
            ask("bot", bot, bot.action(action))
        disabled = sandbox.add_trader("balanced")
        ask("disabled", disabled, disabled.action(order(ioc())))
        disabled.disable()
        for name, trader in (("perps", perps), ("wallet", wallet), ("bot", bot), ("disabled", disabled)):
            profile = directory / f"{name}.profile.json"
            trader.profile.save(profile)
            exported = run_pakt("--profile", profile, "receipts", "export", command=sandbox.command)
            (directory / f"{name}.receipts.jsonl").write_text(exported.stdout)
    (directory / "answers.json").write_text(json.dumps(accounts, indent=1) + "\n")
    for transient in (*directory.glob("*.log"), directory / "lock"):
        transient.unlink()


if __name__ == "__main__":
    write(Path(__file__).with_name(sys.argv[1]))
