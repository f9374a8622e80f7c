"""`make demo`: one Pakt from review to disable. With --gramine, the enclave runs under gramine-direct."""

import sys
import tempfile
import textwrap
from pathlib import Path

from pakt import drafting
from pakt_proto.faults import Fault
from pakt_simulator.sandbox import DEPOSIT_USD, Sandbox
from pakt_simulator.trader import leg

_BTC = 0


def _step(title: str, *lines: str) -> None:
    print(f"\n== {title}")
    for line in lines:
        print(textwrap.fill(line, 100, initial_indent="   ", subsequent_indent="   ", break_long_words=False))


def _expect(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"The demo went wrong: expected {what}")


def run(sandbox: Sandbox) -> None:
    enclave, trader = sandbox.connection.enclave, sandbox.add_trader(None)
    _step(
        "1. Verify the enclave",
        f"{enclave.environment}{' under gramine-direct' * sandbox.home.gramine},"
        f" measurement {enclave.quote.mrenclave.hex()}",
        f"The owner {trader.user} holds ${DEPOSIT_USD:,} on a simulated Hyperliquid.",
    )

    draft = trader.with_own_keys(sandbox.draft("balanced"))
    _step("2. The owner reviews the balanced Pakt")
    print(
        textwrap.indent(
            drafting.render(drafting.review(draft, equity_usd=DEPOSIT_USD), examples=False), "   "
        )
    )

    activation = trader.activate(draft)
    _step("3. The owner signs its root", f"{activation.status}, receipt {activation.receipt_id}")

    buy = trader.order(leg(_BTC, "0.001", 60_000))
    signed = trader.propose(buy)
    _expect(signed.signed, f"a signature, not: {signed.reason}")
    [status] = trader.submit(signed)["response"]["data"]["statuses"]
    _expect("filled" in status, f"a fill, not {status}")
    _step(
        "4. The agent buys $60 of BTC",
        f"{signed.status}, receipt {signed.receipt_id}",
        f"Submitted, and filled: {status['filled']['totalSz']} BTC at ${status['filled']['avgPx']}",
    )

    retry = trader.propose(buy)
    _expect(retry == signed, "the same answer to a retry")
    _step(
        "5. The agent retries the same request",
        f"The same bytes: receipt {retry.receipt_id}, signature 0x{retry.outcome.signature[:8].hex()}…",
    )

    refused = trader.propose(trader.order(leg(_BTC, "0.25", 60_000)))
    _expect(refused.refused, "a refusal")
    _step("6. The agent asks for 0.25 BTC", f"{refused.status}, receipt {refused.receipt_id}", refused.reason)

    _step("7. The owner disables the Pakt, directly at the witness", trader.disable().notice)
    try:
        trader.propose(trader.order(leg(_BTC, "0.001", 60_000)))
        _expect(False, "a fault after the disable")
    except Fault as fault:
        print(f"   The next proposal: {fault}")

    entries = [
        f"{entry.result.receipt_id}  {entry.result.status}  {', '.join(entry.result.violated)}".rstrip()
        for entry in trader.account.receipts()
    ]
    _step("8. The receipts, each signed by the enclave", *entries)


if __name__ == "__main__":
    try:
        with (
            tempfile.TemporaryDirectory() as directory,
            Sandbox(Path(directory), gramine="--gramine" in sys.argv) as box,
        ):
            run(box)
    except Fault as failure:
        sys.exit(f"pakt: {failure}")
