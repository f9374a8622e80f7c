"""Writes a sandbox's directory, to be kept as a fixture: python -m tests.stored.write NAME

Add one whenever a stored format gains a version, and never rewrite one. Its keys are throwaway.
"""

import json
import sys
from pathlib import Path

from pakt import gateway
from pakt.intents import parse_intent
from pakt_simulator.sandbox import Sandbox
from tests.kit import USD, run_pakt
from tests.trading.actions import cancel, ioc, on_position, open_with_stop, order, set_leverage, trigger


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
        disabled = sandbox.add_trader("balanced")
        ask("disabled", disabled, disabled.action(order(ioc())))
        disabled.disable()
        for name, trader in (("perps", perps), ("wallet", wallet), ("disabled", disabled)):
            profile = directory / f"{name}.profile.json"
            trader.profile.save(profile)
            exported = run_pakt("--profile", profile, "receipts", "export", command=sandbox.command)
            (directory / f"{name}.receipts.jsonl").write_text(exported.stdout)
    (directory / "answers.json").write_text(json.dumps(accounts, indent=1) + "\n")
    for transient in (*directory.glob("*.log"), directory / "lock"):
        transient.unlink()


if __name__ == "__main__":
    write(Path(__file__).with_name(sys.argv[1]))
