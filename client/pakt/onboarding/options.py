"""Options that the owner's commands share."""

import argparse
from pathlib import Path


def port(text: str) -> int:
    if not 0 <= int(text) < 2**16:
        raise ValueError(text)
    return int(text)


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=port, default=0, help="the page's loopback port (default: a free one)")


def add_yes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="ask nothing in the terminal")


def add_signing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--typed-data",
        type=Path,
        metavar="DIR",
        help="sign without a browser: each message is written to DIR/NAME.json, and waits for DIR/NAME.sig",
    )
    add_yes(parser)
    add_port(parser)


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
