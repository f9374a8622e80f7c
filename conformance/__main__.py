"""Runs every probe against a Hyperliquid testnet. The account's key is in HYPERLIQUID_TESTNET_KEY."""

import argparse
import os
import sys
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import urllib3
import websocket
from eth_account import Account
from eth_account.signers.local import LocalAccount

from conformance.account import Inconclusive, ProbeAccount, accepted
from conformance.assumptions import ASSUMPTIONS, NOOP
from conformance.questions import QUESTIONS

KEY_VARIABLE = "HYPERLIQUID_TESTNET_KEY"
_MAINNET_DOMAIN = ".hyperliquid.xyz"
_UNREACHABLE = (OSError, urllib3.exceptions.HTTPError, websocket.WebSocketException)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("--url", required=True, type=checked_url, help="a testnet's API; there is no default")
    parser.add_argument("--coin", default="ETH", help="a main-dex market that the account does not use")
    options = parser.parse_args(arguments)
    try:
        key: LocalAccount = Account.from_key(os.environ[KEY_VARIABLE].strip())
    except (KeyError, ValueError):
        parser.error(f"set {KEY_VARIABLE} to the private key, in hex, of a funded testnet account")
    try:
        return _run(ProbeAccount(options.url, key, options.coin, lambda: time.time_ns() // 1_000_000))
    except (Inconclusive, *_UNREACHABLE) as error:
        print(f"conformance: stopped: {error}", file=sys.stderr)
        return 2


def checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise argparse.ArgumentTypeError(f"{url!r} is not an http or https URL")
    if f".{parts.hostname.rstrip('.')}".endswith(_MAINNET_DOMAIN):
        raise argparse.ArgumentTypeError("that is mainnet, and the probes trade")
    return url


def _run(account: ProbeAccount) -> int:
    try:
        accepted(account.send(NOOP))
    except Inconclusive as error:
        raise Inconclusive(f"this is mainnet, or {account.address} has no funds here: {error}") from None
    if account.info("userRole", user=account.address)["role"] != "user":
        raise Inconclusive("the key must be the account's own, not an agent's")
    if account.position() or account.orders():
        raise Inconclusive(
            f"the account has a position or orders in {account.coin}, which the probes would close"
        )
    try:
        print("Assumptions")
        held = [_report(account, probe) for probe in ASSUMPTIONS]
        print("Open questions")
        for probe in QUESTIONS:
            _report(account, probe)
    finally:
        account.revoke_agent()
    return 0 if all(held) else 1


def _report(account: ProbeAccount, probe: Callable[[ProbeAccount], bool]) -> bool:
    try:
        answer = probe(account)
    except (Inconclusive, LookupError, StopIteration) as error:
        cause = error if isinstance(error, Inconclusive) else f"an unexpected reply: {error!r}"
        print(f"  {probe.__name__}: inconclusive ({cause})", flush=True)
        return False
    else:
        print(f"  {probe.__name__}: {str(answer).lower()}", flush=True)
        return answer
    finally:
        _clean_up(account)


def _clean_up(account: ProbeAccount) -> None:
    try:
        account.flatten()
    except (Inconclusive, *_UNREACHABLE) as error:
        raise Inconclusive(f"a position or orders in {account.coin} may be left: {error}") from None


if __name__ == "__main__":
    sys.exit(main())
