"""`pakt proxy`: serve Hyperliquid's API to a bot until interrupted."""

import argparse
import asyncio
import json
import logging
import signal
import sys

from pakt.account import Account
from pakt.cli import DONE
from pakt.connection import connect
from pakt.onboarding.options import port
from pakt.proxy.server import serving


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=port, default=0, help="the loopback port (default: a free one)")


def run(args: argparse.Namespace) -> int:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("pakt").setLevel(logging.INFO)
    with connect(args.profile, args.clock) as connection:
        asyncio.run(_serve(connection.account(), args))
    return DONE


async def _serve(account: Account, args: argparse.Namespace) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with serving(account, args.port) as server:
        ws_url, address = server.url.replace("http", "ws") + "/ws", "0x" + server.exchange.user.hex()
        print(
            "Give the bot these settings:\n"
            f"  API URL          {server.url}\n"
            f"  websocket URL    {ws_url}\n"
            f"  private key      the proposer_key in {args.profile}\n"
            f"  account address  {address}\n"
            "Ctrl-C stops the proxy, and leaves orders and positions as they are.",
            file=sys.stderr,
        )
        print(json.dumps({"url": server.url, "ws_url": ws_url, "account_address": address}), flush=True)
        await stopping.wait()
