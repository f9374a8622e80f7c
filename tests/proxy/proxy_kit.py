"""A proxy as a process or in a thread, and a bot that signs with the official SDK's code."""

import asyncio
import json
import subprocess
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

import urllib3
from eth_account import Account
from hyperliquid.utils.signing import sign_l1_action

from pakt.proxy.server import serving


@contextmanager
def proxy_process(sandbox, trader):
    """Gives its ready line, its process and the path of its log."""
    log = sandbox.directory / f"proxy-{trader.account.id.hex()[:16]}.log"
    command = [*sandbox.command, "--profile", trader.save_profile(), "proxy"]
    with log.open("a") as errors, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process:
        try:
            yield json.loads(process.stdout.readline() or "null") or log.read_text(), process, log
        finally:
            process.terminate()


@contextmanager
def proxy_thread(account):
    started = Future()

    async def serve():
        stopping = asyncio.Event()
        try:
            async with serving(account) as server:
                started.set_result((server, asyncio.get_running_loop(), stopping))
                await stopping.wait()
        except Exception as error:
            started.set_exception(error)

    thread = Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    server, loop, stopping = started.result(60)
    try:
        yield server
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()


class Bot:
    def __init__(self, trader, url):
        self.trader, self.url, self.user = trader, url, trader.user
        self.wallet = Account.from_key(trader.profile.proposer_key)
        self._http = urllib3.PoolManager(retries=False, maxsize=64)

    def signed(self, action, *, wallet=None, nonce=None, vault=None, expires_ms=None, mainnet=False):
        nonce = nonce or self.trader.account.next_nonce()
        signature = sign_l1_action(wallet or self.wallet, action, vault, nonce, expires_ms, mainnet)
        body = {"action": action, "nonce": nonce, "signature": signature}
        return body | {"vaultAddress": vault, "expiresAfter": expires_ms}

    def post(self, body, path="/exchange", **options):
        encoded = body if isinstance(body, bytes) else json.dumps(body)
        return self._http.request("POST", self.url + path, body=encoded, **options)

    def send(self, action, **options):
        return self.post(self.signed(action, **options)).json()

    def statuses(self, action, **options):
        return self.send(action, **options)["response"]["data"]["statuses"]

    def newest(self):
        return next(self.trader.account.receipts(newest_first=True)).result


def limit(price, size="0.001", tif="Gtc", *, buy=True, reduce_only=False, cloid=None, asset=0):
    leg = {"a": asset, "b": buy, "p": str(price), "s": size, "r": reduce_only, "t": {"limit": {"tif": tif}}}
    return leg | ({"c": f"0x{cloid:032x}"} if cloid else {})


def trigger(kind, price, worst, size="0.001", *, market=True, cloid=None):
    kinds = {"trigger": {"isMarket": market, "triggerPx": str(price), "tpsl": kind}}
    return limit(worst, size, buy=False, reduce_only=True, cloid=cloid) | {"t": kinds}


def order(*legs, grouping="na"):
    return {"type": "order", "orders": list(legs), "grouping": grouping}


def cancel(*oids):
    return {"type": "cancel", "cancels": [{"a": 0, "o": oid} for oid in oids]}


def cancel_by_cloid(*cloids):
    return {"type": "cancelByCloid", "cancels": [{"asset": 0, "cloid": f"0x{each:032x}"} for each in cloids]}
