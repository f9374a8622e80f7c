"""`pakt store`: start, back up, restore, move or archive the witness's store."""

import argparse
import json
from contextlib import closing
from pathlib import Path
from typing import Any

from pakt_attestor.witness import open_store
from pakt_attestor.witness.archiving import archive
from pakt_attestor.witness.store import Store, connect, init_store
from pakt_attestor.witness.transfer import backup, move, restore

_LOCATION = "a SQLite file or a postgresql:// URL"
_DAY_MS = 86_400_000

Report = tuple[dict[str, Any], str]


def natural(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at most 18 digits")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    init = actions.add_parser(
        "init", help="start an empty store for keys that exist already; every owner must sign again"
    )
    init.add_argument("store", metavar="NEW_STORE", help=_LOCATION)
    init.set_defaults(action=_init)

    backup = actions.add_parser("backup", help="copy a store to a new file, while it serves")
    backup.add_argument("store", metavar="STORE", help=_LOCATION)
    backup.add_argument("file", metavar="FILE", type=Path)
    backup.set_defaults(action=_backup)

    restore = actions.add_parser(
        "restore", help="fill a new store from a backup; every owner must sign again"
    )
    restore.add_argument("file", metavar="FILE", type=Path)
    restore.add_argument("store", metavar="NEW_STORE", help=_LOCATION)
    restore.set_defaults(action=_restore)

    move = actions.add_parser("move", help="move a store, losing nothing; the old one never serves again")
    move.add_argument("store", metavar="STORE", help=_LOCATION)
    move.add_argument("destination", metavar="NEW_STORE", help=_LOCATION)
    move.set_defaults(action=_move)

    archive = actions.add_parser("archive", help="move old receipts out to files, while the store serves")
    archive.add_argument("store", metavar="STORE", help=_LOCATION)
    archive.add_argument("directory", metavar="DIR", type=Path, help="gets one new file per deployment")
    archive.add_argument("--older-than-days", type=natural, required=True, metavar="N")
    archive.set_defaults(action=_archive)


def run(args: argparse.Namespace) -> int:
    document, text = args.action(args)
    print(json.dumps(document) if args.json else text)
    return 0


def _init(args: argparse.Namespace) -> Report:
    with closing(init_store(args.store, args.clock)) as store:
        epoch = store.epoch()
    return {"epoch": epoch}, (
        f"Started an empty store, in the new epoch {epoch}. Every owner must activate again.\n"
        "All that an earlier store held is forgotten: see docs/witness.md for how long owners should wait."
    )


def _backup(args: argparse.Namespace) -> Report:
    with closing(Store(connect(args.store, "read"))) as store:
        epoch = backup(store, args.file)
    return {"backup": str(args.file), "epoch": epoch}, f"Backed up epoch {epoch} to {args.file}."


def _restore(args: argparse.Namespace) -> Report:
    with closing(restore(args.file, args.store, args.clock)) as store:
        epoch = store.epoch()
    return {"epoch": epoch}, (
        f"Restored, in the new epoch {epoch}. Every owner must activate again.\n"
        "Usage, reservations, request hashes and retirements since the backup are forgotten: "
        "see docs/witness.md for how long owners should wait."
    )


def _move(args: argparse.Namespace) -> Report:
    epoch = move(args.store, args.destination)
    return {"epoch": epoch}, f"Moved, still in epoch {epoch}. Restart every witness on the new store."


def _archive(args: argparse.Namespace) -> Report:
    with closing(open_store(args.store, create=False)) as store:
        files = archive(store, args.directory, max(args.clock() - args.older_than_days * _DAY_MS, 0))
    lines = [f"{file.path}: {file.written} receipts written, {file.dropped} dropped" for file in files]
    document = {"archives": [file._asdict() | {"path": str(file.path)} for file in files]}
    return document, "\n".join(lines) or "No receipt is that old."
