"""Options that the owner's commands share."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

# The venue's limit is 180, by its own clock.
_MAX_DAYS = 179


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (re.fullmatch(r"[0-9]{1,30}", text) and lowest <= int(text) <= highest):
            raise argparse.ArgumentTypeError(f"must be a whole number from {lowest:,} to {highest:,}")
        return int(text)

    return parse


port = whole_number(0, 2**16 - 1)


def add_days(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--days",
        type=whole_number(1, _MAX_DAYS),
        default=_MAX_DAYS,
        help=f"the API wallet's lifetime (default and most: {_MAX_DAYS})",
    )


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=port,
        default=0,
        help="the page's loopback port (default: a free one)",
    )


def add_yes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="ask nothing in the terminal")


def add_signing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--typed-data",
        type=Path,
        metavar="DIR",
        help="sign without a browser: each message is written to DIR/NAME.json, and waits for DIR/NAME.sig",
    )
    parser.add_argument("--full", action="store_true", help="print every rule of a Pakt before it is signed")
    add_yes(parser)
    add_port(parser)


def add_token_host(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--token-host",
        metavar="HOST:PORT",
        help="for a profile with a client certificate: the host's address that takes a token instead",
    )


def add_admission(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    add_token_host(choice)
    choice.add_argument(
        "--keep-credential",
        action="store_true",
        help="keep the credential that you came with, instead of a token for this account alone",
    )


def add_deposit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--deposit", metavar="USD", help="scales a template's dollar limits (default: the account's equity)"
    )


def add_passphrase(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--passphrase-file",
        metavar="FILE",
        help="its first line is the backup's passphrase; - is stdin (default: a prompt)",
    )


def add_backup(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backup", type=Path, metavar="FILE", help="a wallet account's backup (default: beside the profile)"
    )
    add_passphrase(parser)
